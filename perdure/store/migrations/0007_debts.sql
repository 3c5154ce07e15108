-- Undos that are owed, and what keeps a run from starting an effect.

-- A row for each debt that is open. The ledger's `owed` and `settled` entries keep it.
CREATE TABLE debts (
    run uuid REFERENCES runs,
    tenant text NOT NULL,
    -- The intent of the effect that is to be undone.
    effect bigint,
    owed_at timestamptz NOT NULL,
    -- A worker has done all that it can for the run's debts, as the ledger stood at this entry.
    looked bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (run, effect)
);
CREATE INDEX debts_tenant ON debts (tenant);
CALL isolate_tenants('debts');
INSERT INTO grants VALUES ('debts', 'UPDATE (looked)');

CREATE FUNCTION follow_debt() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NOT is_own(NEW.run, NEW.seq) THEN
        RETURN NULL;
    END IF;
    IF NEW.kind = 'owed' THEN
        -- So that a relative either sees this debt, or has committed its next intent before it.
        PERFORM lock_family(NEW.run);
        INSERT INTO debts VALUES (NEW.run, NEW.tenant, (NEW.facts->>'effect')::bigint, NEW.at);
    ELSE
        DELETE FROM debts WHERE run = NEW.run AND effect = (NEW.facts->>'effect')::bigint;
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER follow_debt AFTER INSERT ON ledger FOR EACH ROW
    WHEN (NEW.kind IN ('owed', 'settled')) EXECUTE FUNCTION follow_debt();

-- No effect starts while a conflict is open, or once the run has begun to undo its effects after a failure.
-- That holds for a further attempt too. An undo, whose position starts with `!`, is never held back.
-- The class 40 makes an older worker try again later.
CREATE FUNCTION require_clear_way() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NOT is_own(NEW.run, NEW.seq) THEN
        RETURN NULL;
    END IF;
    IF EXISTS (SELECT FROM requests WHERE run = NEW.run AND status = 'open' AND kind = 'conflict') THEN
        RAISE EXCEPTION 'the run has an open conflict' USING ERRCODE = '40PD2';
    END IF;
    IF (
        SELECT kind = 'winding_down' FROM ledger
        WHERE run = NEW.run AND position = '!run' AND kind IN ('winding_down', 'ended', 'rollback', 'fork')
        ORDER BY seq + 0 DESC LIMIT 1
    ) THEN
        RAISE EXCEPTION 'the run is undoing its effects' USING ERRCODE = 'PD001';
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER require_clear_way AFTER INSERT ON ledger FOR EACH ROW
    WHEN ((NEW.topic = 'effect' OR NEW.kind = 'retry' AND NEW.facts ? 'changes_world') AND NOT NEW.position ^@ '!')
    EXECUTE FUNCTION require_clear_way();
