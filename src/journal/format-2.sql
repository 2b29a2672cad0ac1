-- What format 2 adds to `schema.sql`.

-- A folder that has moved, or is about to, until each file in it has its landing. `ino` is the folder's inode.
CREATE TABLE folder_moves (source BLOB PRIMARY KEY, target BLOB NOT NULL, ino INTEGER NOT NULL, session INTEGER NOT NULL) WITHOUT ROWID;
