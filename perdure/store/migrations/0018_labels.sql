-- The labels by which a run is found. They are erased with it.
CREATE TABLE labels (
    run uuid REFERENCES runs,
    tenant text NOT NULL,
    -- The run's `number`, so that a label's runs can be read newest first.
    number bigint NOT NULL,
    name text COLLATE "C",
    value text COLLATE "C" NOT NULL,
    PRIMARY KEY (run, name)
);
CREATE INDEX labels_runs ON labels (tenant, name, value, number);
CALL isolate_tenants('labels');
INSERT INTO grants VALUES ('labels', 'INSERT');
