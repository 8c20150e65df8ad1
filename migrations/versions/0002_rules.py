"""Rules, their net, the shards that run it, and what they find."""

from alembic import op

revision = "0002"
down_revision = "0001"

TABLES = """
CREATE TABLE cepdb._rule_versions (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL,
    canonical_name text NOT NULL,
    version integer NOT NULL,
    source text NOT NULL,
    since timestamptz,
    timezone text NOT NULL,
    status text NOT NULL DEFAULT 'pending' CHECK (status IN ('pending', 'active', 'failed', 'stopped')),
    error text,
    warnings text[] NOT NULL DEFAULT '{}',
    types text[] NOT NULL DEFAULT '{}',     -- the event types and rules that it uses
    nodes text[] NOT NULL DEFAULT '{}',     -- its places and transitions, the final one last
    defined bigint NOT NULL REFERENCES cepdb._marks,
    dropped bigint REFERENCES cepdb._marks, -- set on every version when the rule is dropped
    stopped bigint REFERENCES cepdb._marks, -- set when it ran past a limit
    defined_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    UNIQUE (canonical_name, version)
);

CREATE TABLE cepdb._pauses (
    canonical_name text NOT NULL,
    paused bigint PRIMARY KEY REFERENCES cepdb._marks,
    resumed bigint REFERENCES cepdb._marks
);

-- A node's id is a digest of what it computes, so equal nodes are one row.
CREATE TABLE cepdb._places (
    id text PRIMARY KEY,
    kind text NOT NULL,
    label text NOT NULL,
    spec json NOT NULL
);
CREATE TABLE cepdb._transitions (
    id text PRIMARY KEY,
    kind text NOT NULL,
    label text NOT NULL,
    spec json NOT NULL
);
CREATE TABLE cepdb._arcs (
    place text NOT NULL REFERENCES cepdb._places,
    transition text NOT NULL REFERENCES cepdb._transitions,
    kind text NOT NULL,
    position integer NOT NULL,
    PRIMARY KEY (transition, place, kind, position)
);

CREATE TABLE cepdb._shards (
    shard integer PRIMARY KEY,
    shards integer NOT NULL,
    epoch bigint NOT NULL,                  -- the batch before which the net that it runs was loaded
    batch bigint NOT NULL,                  -- results are committed up to here
    saved_batch bigint NOT NULL,            -- and the marking up to here
    state json,                             -- the engine's counters at saved_batch
    repaired_batch bigint NOT NULL,         -- no late event up to here awaits repair
    spoiled json,                           -- the rule versions that do, and from what time
    decided timestamptz,                    -- its latest decided deadline
    next_deadline timestamptz,
    owner text                              -- its lease lasts while that worker is alive
);

CREATE TABLE cepdb._workers (
    name text PRIMARY KEY,
    seen_at timestamptz NOT NULL
);

-- The saved marking. A bucket holds the keys of one hash, whatever the number of shards.
CREATE TABLE cepdb._marking (
    bucket integer NOT NULL,
    part integer NOT NULL,
    page text NOT NULL,
    PRIMARY KEY (bucket, part)
);
ALTER TABLE cepdb._marking ALTER page SET STORAGE EXTERNAL;

-- Ids of matches come from this row, not a sequence, so that they are committed in order.
CREATE TABLE cepdb._match_ids (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    last bigint NOT NULL
);

-- Every decided match that is listed, or that replay needs because it consumed events or began a QUIET.
CREATE TABLE cepdb._matches (
    id bigint PRIMARY KEY,
    started_at timestamptz NOT NULL,
    ended_at timestamptz NOT NULL,
    detected_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    version_id integer NOT NULL,
    listed boolean NOT NULL,
    deleted boolean NOT NULL DEFAULT false,
    geom @postgis@.geometry,
    attrs jsonb NOT NULL,
    event_ids bigint[] NOT NULL,
    parts text NOT NULL,    -- JSON: [[variable, event id, zone name], ...]
    key text NOT NULL,      -- JSON: the key under which it is replayed
    memory text,            -- JSON: what it consumed and began
    acknowledged_at timestamptz,
    note text
);
CREATE INDEX matches_version_ended ON cepdb._matches (version_id, ended_at);

CREATE TABLE cepdb._retractions (
    LIKE cepdb._matches,
    retracted_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (id)
);
"""


def upgrade() -> None:
    op.execute(TABLES)
