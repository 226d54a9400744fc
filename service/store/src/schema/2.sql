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

-- A run that only plans holds no deployment, and waits for one only if `waits_in_line`.
ALTER TABLE runs ADD COLUMN plan_only BIGINT NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN waits_in_line BIGINT NOT NULL DEFAULT 1;

-- No process executes a parked run, and one may claim it again once it is woken. With a holder, it is pinned to that.
ALTER TABLE runs ADD COLUMN parked BIGINT NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN woken BIGINT NOT NULL DEFAULT 0;

-- The versions of state that its first plan and its latest were made from, and the one that it left.
ALTER TABLE runs ADD COLUMN version_before BIGINT;
ALTER TABLE runs ADD COLUMN planned_from BIGINT;
ALTER TABLE runs ADD COLUMN version_after BIGINT;

-- The runs of one rollout take turns.
ALTER TABLE runs ADD COLUMN rollout TEXT;
ALTER TABLE runs ADD COLUMN details BYTEA;
CREATE INDEX runs_by_rollout ON runs (rollout) WHERE rollout IS NOT NULL;

-- Only a run that just planned could save a plan, and it held its deployment until it ended.
UPDATE runs SET plan_only = 1, version_before = (
    SELECT COALESCE(MAX(v.version), 0) FROM state_versions v WHERE v.deployment = runs.deployment AND v.created <= runs.ended)
WHERE ended IS NOT NULL AND EXISTS (SELECT 1 FROM plans WHERE plans.run = runs.number);

-- The files that providers and provisioners have made in a deployment's applies.
CREATE TABLE generated_files (
    deployment BIGINT PRIMARY KEY REFERENCES deployments (id) ON DELETE CASCADE,
    content    BYTEA NOT NULL
);

-- One row: how much of each deployment's past is kept.
CREATE TABLE retention (
    applies        BIGINT NOT NULL,
    saved_plans    BIGINT NOT NULL,
    plans          BIGINT NOT NULL,
    bytes          BIGINT NOT NULL,
    state_versions BIGINT NOT NULL
);
INSERT INTO retention VALUES (100, 100, 100, 268435456, 100);

-- What providers' schemas call sensitive in each deployment's objects.
CREATE TABLE sensitive_attributes (
    deployment    BIGINT NOT NULL REFERENCES deployments (id) ON DELETE CASCADE,
    resource_type TEXT NOT NULL,
    attribute     TEXT NOT NULL,
    PRIMARY KEY (deployment, resource_type, attribute)
);
-- Objects of any type may have been imported without their marks.
INSERT INTO sensitive_attributes SELECT DISTINCT deployment, '*', '?' FROM state_versions WHERE summary = 'state import';

-- One row if the store is encrypted: the key of its records, itself encrypted with the owner's key.
CREATE TABLE encryption (
    data_key BYTEA NOT NULL,
    -- The database's files have been rewritten since the row was, so they hold nothing from before.
    scrubbed BIGINT NOT NULL
);

-- The approvals, rejections and cancels of a run, and how many of them its log has.
ALTER TABLE runs ADD COLUMN decisions BYTEA;
ALTER TABLE runs ADD COLUMN logged_decisions BIGINT NOT NULL DEFAULT 0;

-- Every status of every run, numbered in the order of their commits by the one row of `status_count`.
CREATE TABLE statuses (
    number  BIGINT PRIMARY KEY,
    run     BIGINT NOT NULL REFERENCES runs (number) ON DELETE CASCADE,
    created BIGINT NOT NULL,
    status  BYTEA NOT NULL
);
CREATE INDEX statuses_by_run ON statuses (run);
CREATE TABLE status_count (
    last BIGINT NOT NULL
);
INSERT INTO status_count VALUES (0);

-- Answers that may be asked for again.
CREATE TABLE answers (
    id      TEXT PRIMARY KEY,
    created BIGINT NOT NULL,
    content BYTEA NOT NULL
);
CREATE INDEX answers_by_age ON answers (created);

-- A run that a worker on another machine has claimed has no holder. `pin` is the holder that it has again once parked.
ALTER TABLE runs ADD COLUMN pool TEXT NOT NULL DEFAULT 'default';
ALTER TABLE runs ADD COLUMN worker TEXT;
ALTER TABLE runs ADD COLUMN worker_name TEXT;
ALTER TABLE runs ADD COLUMN pin TEXT;
ALTER TABLE runs ADD COLUMN last_commit BIGINT NOT NULL DEFAULT 0;

-- It only plans a refresh, so other plans do not push it out.
ALTER TABLE runs ADD COLUMN checks_drift BIGINT NOT NULL DEFAULT 0;

-- The workers whose leases have not run out.
CREATE TABLE workers (
    id       TEXT PRIMARY KEY,
    name     TEXT NOT NULL,
    pool     TEXT NOT NULL,
    max_runs BIGINT NOT NULL,
    lease    BIGINT NOT NULL,
    renewals BIGINT NOT NULL,
    renewed  BIGINT NOT NULL
);

CREATE TABLE worker_tokens (
    digest TEXT PRIMARY KEY,
    pool   TEXT NOT NULL
);

-- Places in the lines of a stack's limits, numbered in the order of their commits by its row of `ticket_counts`.
CREATE TABLE tickets (
    run    BIGINT NOT NULL REFERENCES runs (number) ON DELETE CASCADE,
    id     BIGINT NOT NULL,
    stack  TEXT NOT NULL,
    line   TEXT NOT NULL,
    number BIGINT NOT NULL,
    PRIMARY KEY (run, id)
);
CREATE INDEX tickets_by_line ON tickets (stack, line, number);
CREATE TABLE ticket_counts (
    stack TEXT PRIMARY KEY,
    last  BIGINT NOT NULL
);

-- The entry is known to hold nothing that is marked as sensitive, so a search for secrets can pass it over.
ALTER TABLE state_entries ADD COLUMN plain BIGINT NOT NULL DEFAULT 0;
CREATE INDEX state_entries_to_search ON state_entries (deployment, key, version) WHERE plain = 0;

-- No server executes it itself.
ALTER TABLE runs ADD COLUMN remote_only BIGINT NOT NULL DEFAULT 0;
-- What policies have said of its latest plan.
ALTER TABLE runs ADD COLUMN review BYTEA;
ALTER TABLE state_versions ADD COLUMN author TEXT NOT NULL DEFAULT '';

-- Only the latest version is kept.
CREATE TABLE settings (
    version BIGINT PRIMARY KEY,
    content BYTEA NOT NULL
);

CREATE TABLE tokens (
    digest     TEXT PRIMARY KEY,
    name       TEXT NOT NULL,
    is_sign_in BIGINT NOT NULL,
    expires    BIGINT,
    content    BYTEA NOT NULL
);
CREATE UNIQUE INDEX tokens_by_name ON tokens (name) WHERE is_sign_in = 0;

-- Each signs from `begins` on, until the next does.
CREATE TABLE signing_keys (
    id      TEXT PRIMARY KEY,
    begins  BIGINT NOT NULL,
    content BYTEA NOT NULL
);

-- Numbered in the order of their commits by the one row of `audit_count`. No row is ever changed or deleted.
CREATE TABLE audit (
    number  BIGINT PRIMARY KEY,
    created BIGINT NOT NULL,
    who     TEXT NOT NULL,
    stack   TEXT NOT NULL,
    content BYTEA NOT NULL
);
CREATE INDEX audit_by_who ON audit (who, number);
CREATE INDEX audit_by_stack ON audit (stack, number);
CREATE TABLE audit_count (
    last BIGINT NOT NULL
);
INSERT INTO audit_count VALUES (0);

-- The long strings that a run's events have placeholders for, each in pieces.
CREATE TABLE log_texts (
    run         BIGINT NOT NULL REFERENCES runs (number) ON DELETE CASCADE,
    placeholder TEXT NOT NULL,
    piece       BIGINT NOT NULL,
    content     BYTEA NOT NULL,
    PRIMARY KEY (run, placeholder, piece)
);
