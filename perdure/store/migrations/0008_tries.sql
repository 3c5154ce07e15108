-- Checks, predicates, selectors and hooks that are under way. They write no intent, so this is where their tries
-- are counted. A row is deleted when its function ends: one that is still there was left by a worker that died.
CREATE TABLE tries (
    run uuid NOT NULL,
    tenant text NOT NULL,
    -- The run's epoch and last retry at the time. A rollback or a retry starts a new count.
    epoch integer NOT NULL,
    since bigint NOT NULL,
    -- The position that the activity is settling.
    position text COLLATE "C" NOT NULL,
    -- Such as "The check 'in_budget'".
    function text NOT NULL,
    -- Tells apart the uses of one function at one position.
    key text NOT NULL,
    number integer NOT NULL DEFAULT 1,
    started_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    timeout double precision NOT NULL,
    PRIMARY KEY (run, epoch, since, position, function, key)
);

CALL isolate_tenants('tries');
INSERT INTO grants VALUES ('tries', 'INSERT, UPDATE, DELETE');
