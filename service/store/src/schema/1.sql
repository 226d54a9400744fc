-- Times are microseconds since 1970.

CREATE TABLE deployments (
    id            SERIAL_KEY,
    stack         TEXT NOT NULL,
    name          TEXT NOT NULL,
    state_version BIGINT NOT NULL DEFAULT 0,
    UNIQUE (stack, name)
);

CREATE TABLE configurations (
    digest  TEXT PRIMARY KEY,
    content BYTEA NOT NULL
);

-- A run is queued while its fence is 0. A queued run with a holder is pinned to that holder.
CREATE TABLE runs (
    number                SERIAL_KEY,
    id                    TEXT NOT NULL UNIQUE,
    deployment            BIGINT NOT NULL REFERENCES deployments (id),
    configuration         TEXT REFERENCES configurations (digest),
    created               BIGINT NOT NULL,
    ended                 BIGINT,
    holder                TEXT,
    fence                 BIGINT NOT NULL DEFAULT 0,
    last_sequence         BIGINT NOT NULL DEFAULT 0,
    kept_bytes            BIGINT NOT NULL DEFAULT 0,
    approved_round        BIGINT NOT NULL DEFAULT 0,
    later_rounds_approved BIGINT NOT NULL DEFAULT 0,
    cancel_requested      BIGINT NOT NULL DEFAULT 0,
    spec                  BYTEA NOT NULL,
    status                BYTEA NOT NULL
);
CREATE INDEX runs_by_deployment ON runs (deployment, number);
CREATE INDEX runs_by_configuration ON runs (configuration) WHERE configuration IS NOT NULL;
CREATE INDEX unfinished_runs ON runs (deployment, number) WHERE ended IS NULL;

CREATE TABLE log_chunks (
    run            BIGINT NOT NULL REFERENCES runs (number) ON DELETE CASCADE,
    first_sequence BIGINT NOT NULL,
    last_sequence  BIGINT NOT NULL,
    public         BYTEA NOT NULL,
    private        BYTEA,
    PRIMARY KEY (run, last_sequence)
);

CREATE TABLE plans (
    run     BIGINT PRIMARY KEY REFERENCES runs (number) ON DELETE CASCADE,
    content BYTEA NOT NULL
);

CREATE TABLE state_versions (
    deployment BIGINT NOT NULL REFERENCES deployments (id),
    version    BIGINT NOT NULL,
    created    BIGINT NOT NULL,
    run        TEXT,
    summary    TEXT NOT NULL,
    PRIMARY KEY (deployment, version)
);

-- A row for each key that a version changed. A NULL value says that the version deleted the key.
CREATE TABLE state_entries (
    deployment BIGINT NOT NULL,
    key        TEXT NOT NULL,
    version    BIGINT NOT NULL,
    value      BYTEA,
    long_key   TEXT,
    PRIMARY KEY (deployment, key, version)
);

-- Results of changes that ended after their run had been taken from its holder.
CREATE TABLE late_results (
    deployment BIGINT NOT NULL REFERENCES deployments (id),
    key        TEXT NOT NULL,
    value      BYTEA,
    lasts      BIGINT NOT NULL,
    long_key   TEXT,
    PRIMARY KEY (deployment, key)
);

-- The processes whose lease has not run out. Those on SQLite lock a file instead.
CREATE TABLE holders (
    name    TEXT PRIMARY KEY,
    renewed BIGINT NOT NULL,
    lease   BIGINT NOT NULL
);

CREATE TABLE published_outputs (
    stack TEXT NOT NULL,
    name  TEXT NOT NULL,
    value BYTEA NOT NULL,
    PRIMARY KEY (stack, name)
);
