-- One row: a random name that tells this store from any other, however it is reached.
CREATE TABLE store_id (
    id TEXT NOT NULL
);

-- Where each stack's files come from, as of its first apply.
CREATE TABLE stack_origins (
    stack  TEXT PRIMARY KEY,
    origin BYTEA NOT NULL
);

-- Counts the writes to a stack's outputs and published values, so that a value that reads several deployments can be
-- stored only if none of them has changed since it was worked out.
CREATE TABLE publishers (
    stack   TEXT PRIMARY KEY,
    version BIGINT NOT NULL
);

-- The deployments that each published value was made from.
CREATE TABLE published_sources (
    stack      TEXT NOT NULL,
    name       TEXT NOT NULL,
    deployment BIGINT NOT NULL REFERENCES deployments (id) ON DELETE CASCADE,
    PRIMARY KEY (stack, name, deployment)
);

-- The published values that each deployment was applied with.
CREATE TABLE published_uses (
    deployment BIGINT NOT NULL REFERENCES deployments (id) ON DELETE CASCADE,
    stack      TEXT NOT NULL,
    name       TEXT NOT NULL,
    digest     BYTEA NOT NULL,
    PRIMARY KEY (deployment, stack, name)
);
CREATE INDEX published_uses_by_stack ON published_uses (stack);
