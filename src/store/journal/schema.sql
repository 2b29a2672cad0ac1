-- Times are milliseconds since the Unix epoch, and paths are bytes relative to the checkout.
-- Columns marked "packed" hold the named Rust type in postcard's encoding.

-- Each commit that HEAD has been seen at. NULL before the first commit.
CREATE TABLE heads (epoch INTEGER PRIMARY KEY, commit_id TEXT, time INTEGER NOT NULL);

-- Who made each commit on the mount, since git's author is the same for all.
CREATE TABLE commits (commit_id TEXT PRIMARY KEY, session INTEGER NOT NULL) WITHOUT ROWID;

CREATE TABLE sessions (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    -- The session inside which it was started.
    parent INTEGER,
    intent TEXT,
    harness TEXT,
    started INTEGER NOT NULL,
    start_epoch INTEGER NOT NULL,
    last_active INTEGER NOT NULL,
    -- When it last ended. It has started again if `started` is later.
    ended INTEGER,
    -- packed Vec<ProcessId>: the session ends with the last of these processes.
    runners BLOB NOT NULL,
    -- The intent is the start of a prompt, which is private.
    intent_is_prompt INTEGER NOT NULL DEFAULT 0,
    -- Its work ships with its parent's.
    is_subagent INTEGER NOT NULL DEFAULT 0,
    -- Its harness has said that its turn is over.
    is_idle INTEGER NOT NULL DEFAULT 0,
    hooks TEXT NOT NULL DEFAULT 'unheard'
);
INSERT INTO sessions (id, name, parent, intent, harness, started, start_epoch, last_active, ended, runners)
VALUES (1, 'human', NULL, NULL, NULL, 0, 0, 0, NULL, x'00'), (2, 'unknown', NULL, NULL, NULL, 0, 0, 0, NULL, x'00');

-- A harness's id for a conversation, which keeps its session when it is resumed.
CREATE TABLE conversations (id TEXT PRIMARY KEY, session INTEGER NOT NULL) WITHOUT ROWID;

-- Running shells that joined a session through `ortak env`.
CREATE TABLE shells (pid INTEGER PRIMARY KEY, started INTEGER NOT NULL, name TEXT NOT NULL);

-- A file keeps its row across renames.
CREATE TABLE files (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    path BLOB NOT NULL,
    -- 0 once another file has moved onto the path of this deleted one.
    holds_path INTEGER NOT NULL DEFAULT 1,
    rev INTEGER NOT NULL DEFAULT 0,
    -- packed Fingerprint of the file on disk at that revision.
    fingerprint BLOB NOT NULL,
    -- Where HEAD has the file, if it does.
    head_path BLOB,
    -- Whether it may hold uncommitted work.
    pending INTEGER NOT NULL DEFAULT 0,
    -- A save's temporary file, which reached the shadow repository before it was known for one.
    temporary INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX files_by_head_path ON files (head_path) WHERE head_path IS NOT NULL;

-- packed Snapshot: revision 0.
CREATE TABLE baselines (file INTEGER PRIMARY KEY, snapshot BLOB NOT NULL);

-- The content of files that count as one line, by their token.
CREATE TABLE blobs (token TEXT PRIMARY KEY, content BLOB NOT NULL);

CREATE TABLE landings (
    id INTEGER PRIMARY KEY,
    file INTEGER NOT NULL,
    rev INTEGER NOT NULL,
    session INTEGER NOT NULL,
    time INTEGER NOT NULL,
    op TEXT NOT NULL,
    path BLOB NOT NULL,
    program TEXT,
    command TEXT,
    note TEXT,
    forced INTEGER NOT NULL,
    -- In the shadow repository. NULL until it is written there.
    commit_id TEXT,
    -- packed Patch.
    diff BLOB NOT NULL,
    UNIQUE (file, rev)
);

-- packed Alignment: what a move of HEAD did to a file that was at `rev`.
CREATE TABLE alignments (id INTEGER PRIMARY KEY, file INTEGER NOT NULL, rev INTEGER NOT NULL, alignment BLOB NOT NULL);
CREATE INDEX alignments_by_file ON alignments (file, id);

-- packed Weave, after the alignment with that id. Only a cache: any row may be deleted.
CREATE TABLE checkpoints (file INTEGER PRIMARY KEY, alignment INTEGER NOT NULL, weave BLOB NOT NULL);

-- The file that last moved away from a path.
CREATE TABLE vacated (path BLOB PRIMARY KEY, file INTEGER NOT NULL) WITHOUT ROWID;

CREATE TABLE bookmarks (
    file INTEGER NOT NULL,
    session INTEGER NOT NULL,
    seen INTEGER,
    glance INTEGER NOT NULL,
    has_read INTEGER NOT NULL,
    -- A refusal that the session has not answered by reading the file.
    refused INTEGER NOT NULL,
    -- The deletion that it has been refused once for undoing.
    warned INTEGER NOT NULL,
    -- Its landings up to this revision hold no region.
    freed INTEGER NOT NULL,
    PRIMARY KEY (file, session)
) WITHOUT ROWID;

-- Reads of files that have no row yet.
CREATE TABLE reads (path BLOB NOT NULL, session INTEGER NOT NULL, seen INTEGER NOT NULL, PRIMARY KEY (path, session)) WITHOUT ROWID;

CREATE TABLE refusals (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time INTEGER NOT NULL,
    session INTEGER NOT NULL,
    file INTEGER,
    path BLOB NOT NULL,
    kind TEXT NOT NULL,
    program TEXT NOT NULL,
    command TEXT NOT NULL,
    report TEXT NOT NULL,
    -- packed Vec<Revision>: the landings of that file which stood in the way.
    causes BLOB NOT NULL,
    -- The revision of that file with which the session got through afterwards.
    settled_by INTEGER,
    -- The token of the refused content in `blobs`.
    content TEXT
);
CREATE INDEX open_refusals ON refusals (file, session) WHERE settled_by IS NULL;

-- Sessions that share a commit have a row each.
CREATE TABLE messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time INTEGER NOT NULL,
    recipient INTEGER NOT NULL,
    -- NULL for ortak itself.
    sender INTEGER,
    text TEXT NOT NULL,
    -- A recipient has at most one unread message on a topic.
    topic TEXT,
    -- The landing that it tells of.
    landing INTEGER,
    read INTEGER
);
CREATE INDEX unread_messages ON messages (recipient) WHERE read IS NULL;
CREATE INDEX unread_messages_by_landing ON messages (landing) WHERE read IS NULL AND landing IS NOT NULL;

-- A refused agent is to hear when the owner's region at the anchor, a packed Option<LineId>, comes free.
CREATE TABLE waits (waiter INTEGER, file INTEGER, owner INTEGER, anchor BLOB, PRIMARY KEY (waiter, file, owner, anchor)) WITHOUT ROWID;

-- `line` is a packed Option<LineId>: the line's number in the order of entering the weave.
CREATE TABLE notes (id INTEGER PRIMARY KEY, file INTEGER NOT NULL, line BLOB NOT NULL, session INTEGER NOT NULL, time INTEGER NOT NULL, text TEXT NOT NULL);
CREATE INDEX notes_by_file ON notes (file);

-- The work of `source` in the revisions above `after` and up to `up_to` ships with `session`.
CREATE TABLE claims (file INTEGER NOT NULL, source INTEGER NOT NULL, after INTEGER NOT NULL, up_to INTEGER NOT NULL, session INTEGER NOT NULL, time INTEGER NOT NULL);
CREATE INDEX claims_by_file ON claims (file);

CREATE TABLE publishes (
    id INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    session INTEGER NOT NULL,
    branch TEXT NOT NULL,
    commit_id TEXT NOT NULL,
    -- The base as it was named, NULL for HEAD, and the newest of its commits that the branch has.
    base TEXT,
    base_commit TEXT,
    -- packed Vec<String>: the branches that this one is stacked on.
    stacked_on BLOB NOT NULL,
    -- packed Vec<String>: the earlier published commits whose work, uncommitted at the time, this one has too.
    holds BLOB NOT NULL
);

-- A publish shipped the session's work in the file from revision `first` to `rev`.
CREATE TABLE publish_marks (file INTEGER NOT NULL, session INTEGER NOT NULL, first INTEGER NOT NULL, rev INTEGER NOT NULL, publish INTEGER NOT NULL);
CREATE INDEX publish_marks_by_file ON publish_marks (file);

-- The shadow repository's last commit, and the landing up to which it has them all.
CREATE TABLE shadow (id INTEGER PRIMARY KEY CHECK (id = 1), tip TEXT, complete_to INTEGER NOT NULL);
INSERT INTO shadow VALUES (1, NULL, 0);

-- Reported errors. While one is open, only the owners of open errors and people can write.
CREATE TABLE errors (
    id INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    reporter INTEGER NOT NULL,
    -- The start of the output, without colour.
    text TEXT NOT NULL,
    command TEXT,
    -- Equal for two reports of the same error.
    signature TEXT NOT NULL,
    owner INTEGER NOT NULL,
    -- When it went to this owner, and why.
    assigned INTEGER NOT NULL,
    reason TEXT NOT NULL,
    state TEXT NOT NULL,
    closed INTEGER
);
CREATE INDEX open_errors ON errors (state) WHERE state = 'open';

-- What the arbiter was asked, and what it answered.
CREATE TABLE rulings (
    id INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    -- Who was refused, or who reported the error.
    session INTEGER NOT NULL,
    -- NULL for an error.
    file INTEGER,
    -- packed Matter: what makes a later conflict or error the same one.
    matter BLOB NOT NULL,
    prompt TEXT NOT NULL,
    decision TEXT NOT NULL,
    -- The owner that it chose for an error.
    owner INTEGER,
    reason TEXT NOT NULL
);
CREATE INDEX rulings_by_requester ON rulings (session, file);

-- Agents that an open error has stopped, and that are to hear when they can write again.
CREATE TABLE stopped (session INTEGER PRIMARY KEY);
