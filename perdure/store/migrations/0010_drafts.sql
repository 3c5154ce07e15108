-- The text of replies that models are still writing. Nothing acts on it, so it need not survive a crash.
CREATE UNLOGGED TABLE drafts (
    run uuid NOT NULL,
    tenant text NOT NULL,
    step text NOT NULL,
    turn integer NOT NULL,
    -- The ledger entry that began the attempt, and the piece's place in it.
    attempt bigint NOT NULL,
    number integer NOT NULL,
    kind text NOT NULL,
    body bytea NOT NULL,
    at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (run, attempt, number)
);

CALL isolate_tenants('drafts');
INSERT INTO grants VALUES ('drafts', 'INSERT, DELETE');
