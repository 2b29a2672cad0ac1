-- What format 2 adds to `schema.sql`.

-- A folder that has moved, or is about to, until each file in it has its landing. `ino` is the folder's inode.
CREATE TABLE folder_moves (source BLOB PRIMARY KEY, target BLOB NOT NULL, ino INTEGER NOT NULL, session INTEGER NOT NULL) WITHOUT ROWID;

-- packed Shown: what the session has seen above `seen`. NULL for nothing.
ALTER TABLE bookmarks ADD COLUMN shown BLOB;
-- `glance` is now only the revision that a harness with no hooks read after its refusal. In format 1 any partial
-- read set it, and nothing says which lines that showed.
UPDATE bookmarks SET glance = 0;

-- packed Subject: what a landing must touch to settle it. NULL for anything.
ALTER TABLE refusals ADD COLUMN subject BLOB;
-- packed Basis: what the refused content was made from. NULL where it can't be merged.
ALTER TABLE refusals ADD COLUMN basis BLOB;

-- The processes that `ortak run` has become.
CREATE TABLE runs (pid INTEGER PRIMARY KEY, started INTEGER NOT NULL, name TEXT NOT NULL);

-- packed Origin: the tool call or the processes that made it. NULL where that isn't known.
ALTER TABLE landings ADD COLUMN origin BLOB;
-- What its session, or that one's lead, was working on.
ALTER TABLE landings ADD COLUMN intent TEXT;
-- That intent is the start of a prompt, which is private.
ALTER TABLE landings ADD COLUMN intent_is_prompt INTEGER;

-- A command's change to several files, from before its first rename until it has landed. `steps` is a packed Vec<Rename>.
CREATE TABLE stagings (folder BLOB PRIMARY KEY, steps BLOB NOT NULL) WITHOUT ROWID;

-- The landings that moved a session's work out of the checkout or back in, and are no work themselves. `purpose` is
-- a packed TakeBack.
CREATE TABLE take_backs (file INTEGER NOT NULL, rev INTEGER NOT NULL, session INTEGER NOT NULL, purpose BLOB NOT NULL, PRIMARY KEY (file, rev)) WITHOUT ROWID;

-- When each turn of a session began.
CREATE TABLE prompts (session INTEGER NOT NULL, time INTEGER NOT NULL);

-- The mark that landing `rev` left on `line`, a packed LineId, ships with `session` as well as with its owner.
CREATE TABLE loans (
    file INTEGER NOT NULL,
    line BLOB NOT NULL,
    rev INTEGER NOT NULL,
    session INTEGER NOT NULL,
    -- The borrower's commit that took it last.
    commit_id TEXT,
    -- The commit with only such lines, from which both branches descend.
    common_commit TEXT,
    -- Its owner's work was dropped, so only the borrower ships it.
    is_given INTEGER NOT NULL,
    PRIMARY KEY (file, line, rev, session)
) WITHOUT ROWID;

-- `ortak drop` has taken its work out, and its rows in `publish_marks`.
ALTER TABLE publishes ADD COLUMN is_dropped INTEGER NOT NULL DEFAULT 0;

-- An ignored file that an agent has deleted. Its content is the file in the store's folder `kept` that `id` names.
CREATE TABLE kept (id TEXT PRIMARY KEY, path BLOB NOT NULL, session INTEGER NOT NULL, time INTEGER NOT NULL, size INTEGER NOT NULL, mode INTEGER NOT NULL);
CREATE INDEX kept_by_time ON kept (time, size);

-- What became of each error, from its report on. `session` is who did it: NULL for ortak, and for what format 1 didn't say.
CREATE TABLE error_steps (id INTEGER PRIMARY KEY, error INTEGER NOT NULL, time INTEGER NOT NULL, session INTEGER, owner INTEGER NOT NULL, state TEXT NOT NULL, reason TEXT NOT NULL, is_first INTEGER NOT NULL);
CREATE INDEX first_error_steps ON error_steps (error) WHERE is_first;
INSERT INTO error_steps SELECT NULL, id, time, reporter, owner, 'open', reason, 1 FROM errors;
INSERT INTO error_steps SELECT NULL, id, closed, NULL, owner, state, '', 0 FROM errors WHERE closed NOT NULL ORDER BY closed;

-- The id of the first of the repeats that this row stands for. NULL for its own.
ALTER TABLE refusals ADD COLUMN first_id INTEGER;
