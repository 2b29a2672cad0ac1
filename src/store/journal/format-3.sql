-- What format 3 adds to `format-2.sql`.

-- The change has landed, and its row stays until the disk has it too. `steps` is then a packed Vec<Step>.
ALTER TABLE stagings ADD COLUMN has_landed INTEGER NOT NULL DEFAULT 0;

-- The landings from `first` to `last` put a file with published work back as committed, which parks the session's work in it.
-- `is_entangled`: the sessions' work in that file builds on each other's, so it can only come back together.
CREATE TABLE cleanings (file INTEGER NOT NULL, last INTEGER NOT NULL, session INTEGER NOT NULL, first INTEGER NOT NULL, is_entangled INTEGER NOT NULL, PRIMARY KEY (file, last, session)) WITHOUT ROWID;

-- A packed Alignment ends with two more lists, which are empty in an earlier one.
UPDATE alignments SET alignment = CAST(alignment || x'0000' AS BLOB);

-- A note is for anyone to read, so a prompt that stood in for one moves to `intent`.
UPDATE landings SET intent = iif(intent_is_prompt = 0, intent, note), intent_is_prompt = coalesce(intent_is_prompt, 1), note = NULL
WHERE note IN (SELECT intent FROM sessions WHERE intent_is_prompt AND NOT is_subagent UNION SELECT intent FROM landings WHERE intent_is_prompt);

-- The text of each line of 1,024 bytes or more that a landing of this format adds or removes, compressed with zstd.
-- Its packed Patch has the stub in that line's place, as `weave/long_lines.rs` describes.
CREATE TABLE long_lines (file INTEGER NOT NULL, stub BLOB NOT NULL, content BLOB NOT NULL, UNIQUE (file, stub));

-- A packed Weave ends with its long lines.
DELETE FROM checkpoints;

-- A file that stays out of the gate until `git add` names it. `hold` is a packed Hold.
CREATE TABLE withheld (path BLOB PRIMARY KEY, hold BLOB NOT NULL) WITHOUT ROWID;
-- The lines that an ignore file has had since every file that it reaches was last looked at.
CREATE TABLE ignore_files (path BLOB PRIMARY KEY, lines BLOB NOT NULL) WITHOUT ROWID;
-- A file with uncommitted work whose owners have been told that it has left the gate.
CREATE TABLE ungated (file INTEGER PRIMARY KEY);
-- A nested repository that this session has written in.
CREATE TABLE nested_work (folder BLOB NOT NULL, session INTEGER NOT NULL, PRIMARY KEY (folder, session)) WITHOUT ROWID;
-- The table `kept` is empty from now on. Its rows become folders in the store's folder `kept` when the store is opened.

-- The session that last wrote an ignored file, for as long as that inode is at its path.
CREATE TABLE last_writers (path BLOB PRIMARY KEY, ino INTEGER NOT NULL, session TEXT NOT NULL) WITHOUT ROWID;
-- A folder that held others' files when an agent marked it as a cache, and so is none.
CREATE TABLE false_caches (folder BLOB PRIMARY KEY) WITHOUT ROWID;

-- A task that was started by name, or a session's first task once the session has left it. That one has the session's id.
CREATE TABLE tasks (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    owner INTEGER NOT NULL,
    -- NULL for the branch that is named after it.
    branch TEXT,
    -- While it is current, its session's row has the intent.
    intent TEXT,
    is_current INTEGER NOT NULL
);

-- A packed Handover: an edit that has become a rider, or has joined a task.
CREATE TABLE handovers (file INTEGER NOT NULL, handover BLOB NOT NULL);
CREATE INDEX handovers_by_file ON handovers (file);

-- The task that the branch belongs to. NULL for the session's first.
ALTER TABLE publishes ADD COLUMN task INTEGER;
ALTER TABLE publishes ADD COLUMN is_pushed INTEGER NOT NULL DEFAULT 0;
-- packed PublishDetails. Where a row has them, its `holds` are the last commits of the other branches whose work it has.
ALTER TABLE publishes ADD COLUMN details BLOB;

-- The task that the commit was made in, NULL for the session's first, and the branch that it has been published to.
-- That is empty for a commit whose task was dropped.
ALTER TABLE commits ADD COLUMN task INTEGER;
ALTER TABLE commits ADD COLUMN branch TEXT;

-- The message is to wake its recipient, and has yet to. For the person, that means to run `notify.command`.
ALTER TABLE messages ADD COLUMN wakes INTEGER NOT NULL DEFAULT 0;
-- How often others have asked for a session to be woken since the person last spoke to it.
CREATE TABLE wakings (session INTEGER PRIMARY KEY, in_a_row INTEGER NOT NULL);
-- A packed Output: the uncommitted work that the program which wrote this file had read.
CREATE TABLE outputs (path BLOB PRIMARY KEY, output BLOB NOT NULL) WITHOUT ROWID;
-- packed Inputs: the same for one landing. NULL where its program had read none in other files.
ALTER TABLE landings ADD COLUMN inputs BLOB;

-- A publish that its base took in a form that ortak never saw, and the commit that has it.
CREATE TABLE merged_as (publish INTEGER PRIMARY KEY, commit_id TEXT NOT NULL);

-- A comment and its replies. `line` is a packed Option<LineId>, with none for the whole file.
CREATE TABLE threads (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    file INTEGER NOT NULL,
    line BLOB NOT NULL,
    -- It is about the removal of that line.
    is_removal INTEGER NOT NULL,
    -- The task that the line ships with, and the session that answers for it.
    task INTEGER NOT NULL,
    recipient INTEGER NOT NULL,
    opener INTEGER NOT NULL,
    state TEXT NOT NULL
);
CREATE INDEX threads_by_file ON threads (file);
CREATE TABLE comments (id INTEGER PRIMARY KEY, thread INTEGER NOT NULL, session INTEGER NOT NULL, time INTEGER NOT NULL, text TEXT NOT NULL);
CREATE INDEX comments_by_thread ON comments (thread);

-- The version of a branch's change to a file that was last read in the page. `history` is a packed Option<(FileId, Revision)>.
CREATE TABLE files_read (reader INTEGER, branch TEXT, path BLOB, version TEXT NOT NULL, history BLOB NOT NULL, PRIMARY KEY (reader, branch, path)) WITHOUT ROWID;

-- The last run of the checkout's check on each branch.
CREATE TABLE check_runs (branch TEXT PRIMARY KEY, tree TEXT NOT NULL, command TEXT NOT NULL, has_passed INTEGER NOT NULL, time INTEGER NOT NULL) WITHOUT ROWID;
