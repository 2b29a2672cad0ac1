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
