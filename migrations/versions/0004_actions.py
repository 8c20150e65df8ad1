"""Actions, and the calls that matches make to them."""

from alembic import op

revision = "0004"
down_revision = "0003"

TABLES = """
CREATE TABLE cepdb._actions (
    canonical_name text PRIMARY KEY,
    name text NOT NULL,
    kind text NOT NULL CHECK (kind IN ('sql', 'notify', 'webhook', 'python')),
    target text NOT NULL,
    options jsonb NOT NULL,     -- as given; the columns after it are what they mean
    retries integer,
    timeout interval NOT NULL,
    concurrency integer NOT NULL,
    delay interval NOT NULL,
    max_age interval,
    secret_env text,
    on_retract text,
    routine text,               -- a sql action's function with its schema, as text so that it survives a restore
    search_path text            -- and the search_path under which it was defined
);

-- No foreign keys: an action need not be defined, and a match moves to _retractions.
CREATE TABLE cepdb._calls (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    composite_id bigint NOT NULL,
    retracts bigint,            -- on an on_retract call, the call that it takes back
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    due_at timestamptz,         -- pending: when to make it. running: when its lease ends. Else null.
    finished_at timestamptz,
    attempts integer NOT NULL DEFAULT 0,
    failures integer NOT NULL DEFAULT 0,    -- since it was created or retried by hand
    status text NOT NULL DEFAULT 'pending' CHECK (status IN ('pending', 'running', 'done', 'failed', 'cancelled')),
    action text NOT NULL,
    canonical_name text NOT NULL,
    arguments jsonb NOT NULL,
    last_error text
);
CREATE INDEX calls_due ON cepdb._calls (canonical_name, due_at, id) WHERE due_at IS NOT NULL;
CREATE INDEX calls_running ON cepdb._calls (canonical_name) WHERE status = 'running';
CREATE INDEX calls_failed ON cepdb._calls (id) WHERE status = 'failed';
CREATE INDEX calls_finished ON cepdb._calls (finished_at) WHERE finished_at IS NOT NULL;
CREATE INDEX calls_composite ON cepdb._calls (composite_id);
"""


def upgrade() -> None:
    op.execute(TABLES)
