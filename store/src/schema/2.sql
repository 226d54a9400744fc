-- One row: a random name that tells this store from any other, however it is reached.
CREATE TABLE store_id (
    id TEXT NOT NULL
);

-- Where each stack's files come from, as of its first apply.
CREATE TABLE stack_origins (
    stack  TEXT PRIMARY KEY,
    origin BYTEA NOT NULL
);
