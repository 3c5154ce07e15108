-- Each time that `perdure reconcile` has compared a restored database with Temporal and the snapshot store.
CREATE TABLE restores (
    -- The last moment of which the restored database knew.
    known_until timestamptz PRIMARY KEY,
    finished_at timestamptz
);

-- What a restore has left unknown. `run` is null if the database has no record of the run at all.
CREATE TABLE gaps (
    tenant text,
    run_id text,
    kind text CHECK (kind IN ('run', 'calls', 'undos', 'snapshot')),
    known_until timestamptz REFERENCES restores,
    run uuid,
    PRIMARY KEY (tenant, run_id, kind, known_until)
);
CREATE INDEX gaps_run ON gaps (run);
CALL isolate_tenants('gaps');
INSERT INTO grants VALUES ('restores', 'INSERT, UPDATE (finished_at)'), ('gaps', 'INSERT'), ('used_ids', 'INSERT');
