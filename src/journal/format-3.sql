-- What format 3 adds to `format-2.sql`.

-- The change has landed, and its row stays until the disk has it too. `steps` is then a packed Vec<Step>.
ALTER TABLE stagings ADD COLUMN has_landed INTEGER NOT NULL DEFAULT 0;
