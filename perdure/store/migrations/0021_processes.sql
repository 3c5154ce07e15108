-- The workers, VM hosts and API servers that are up. Each keeps its own row fresh.
CREATE TABLE processes (
    id uuid PRIMARY KEY,
    kind text NOT NULL CHECK (kind IN ('worker', 'vmhost', 'api')),
    task_queue text NOT NULL,
    host text NOT NULL,
    -- The ids of the master keys that it has.
    key_ids text[] NOT NULL,
    seen_at timestamptz NOT NULL
) WITH (fillfactor = 50);
INSERT INTO grants VALUES ('processes', 'INSERT, UPDATE, DELETE');
