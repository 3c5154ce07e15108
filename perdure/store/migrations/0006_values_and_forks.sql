-- Exact values, and what a run knows of its forks.

-- A value's exact form, where its JSON is not enough. The payload's hash covers both.
ALTER TABLE payloads ADD COLUMN exact bytea;

-- As the other append(), for payloads of which some have an exact form.
CREATE FUNCTION append(
    p_run uuid, p_epoch integer, p_position text, p_after bigint, p_clock bigint, p_entries jsonb,
    p_hashes bytea[], p_bodies bytea[], p_exacts bytea[],
    OUT o_head bigint, OUT o_at timestamptz, OUT o_epoch integer
) LANGUAGE plpgsql SECURITY DEFINER SET search_path = perdure, pg_temp AS $$
DECLARE
    r runs := lock_run(p_run);
BEGIN
    INSERT INTO payloads SELECT p_run, r.tenant, * FROM unnest(p_hashes, p_bodies, p_exacts) ON CONFLICT DO NOTHING;
    SELECT * INTO o_head, o_at, o_epoch FROM append(p_run, p_epoch, p_position, p_after, p_clock, p_entries, '{}', '{}');
END $$;

-- The values from which something that no type declared was dropped.
CREATE INDEX ledger_lost ON ledger (run, seq) WHERE facts ? 'lost';

-- A run, its forks and theirs are a family, named by the first one's uid. Null until there is a fork.
ALTER TABLE runs ADD COLUMN family uuid;
-- A fork that only simulates effects.
ALTER TABLE runs ADD COLUMN rehearsal boolean NOT NULL DEFAULT false;
CREATE INDEX runs_family ON runs (family) WHERE family IS NOT NULL;

-- A fork's ledger holds the `fork` entry of each of its ancestors, oldest first, and then its own.
CREATE FUNCTION join_family(p_run uuid) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_forks jsonb[] := ARRAY(
        SELECT facts FROM ledger WHERE run = p_run AND position = '!run' AND kind = 'fork' ORDER BY seq + 0);
    v_family uuid := v_forks[1]->>'parent';
BEGIN
    UPDATE runs SET family = v_family, rehearsal = coalesce(v_forks[cardinality(v_forks)]->>'effects' = 'false', false)
    WHERE uid = p_run;
    UPDATE runs SET family = v_family WHERE uid = v_family AND family IS NULL;
END $$;

CREATE FUNCTION follow_fork() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF is_own(NEW.run, NEW.seq) THEN
        PERFORM join_family(NEW.run);
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER follow_fork AFTER INSERT ON ledger FOR EACH ROW
    WHEN (NEW.kind = 'fork') EXECUTE FUNCTION follow_fork();

-- Row-level security holds for the owner too, so each tenant is visited in turn.
DO $$
DECLARE
    v_tenant text;
    v_run uuid;
BEGIN
    FOR v_tenant IN SELECT tenant FROM tenants LOOP
        PERFORM set_config('perdure.tenant', v_tenant, true);
        FOR v_run IN SELECT uid FROM runs WHERE tenant = v_tenant AND inherited > 0 LOOP
            PERFORM join_family(v_run);
        END LOOP;
    END LOOP;
END $$;

-- Held until the transaction ends, so that of two relatives, one sees the other's intent.
CREATE FUNCTION lock_family(p_run uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(6, hashtext(family::text)) FROM runs WHERE uid = p_run AND family IS NOT NULL;
END $$;

-- A run with a relative that makes real effects must say which of that relative's calls it has looked at.
-- So a run that was never forked asks nothing. The error's class, 40, makes an older worker try again later.
CREATE FUNCTION require_look_at_relatives() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    v_family uuid := (SELECT family FROM runs WHERE uid = NEW.run AND NEW.seq > inherited AND NOT rehearsal);
BEGIN
    IF v_family IS NOT NULL THEN
        PERFORM lock_family(NEW.run);
        IF EXISTS (SELECT FROM runs WHERE family = v_family AND uid <> NEW.run AND NOT rehearsal) THEN
            RAISE EXCEPTION 'a fork of the run may have made this call' USING ERRCODE = '40PD1';
        END IF;
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER require_look_at_relatives AFTER INSERT ON ledger FOR EACH ROW
    WHEN (NEW.topic = 'effect' AND NOT NEW.facts ?| ARRAY['relatives', 'egress'] AND NOT NEW.position ^@ '!')
    EXECUTE FUNCTION require_look_at_relatives();

-- As before, but nobody is told of a rehearsal.
CREATE OR REPLACE FUNCTION queue_deliveries() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    v_event text := CASE NEW.kind WHEN 'request' THEN 'request.opened' ELSE 'run.ended' END;
    v_webhook text;
BEGIN
    -- The lock keeps a webhook that is being removed from failing the run's own transaction.
    FOR v_webhook IN
        SELECT id FROM webhooks WHERE tenant = NEW.tenant AND v_event = ANY(events)
            AND (SELECT NEW.seq > inherited AND NOT rehearsal FROM runs WHERE uid = NEW.run)
        FOR KEY SHARE
    LOOP
        INSERT INTO deliveries (tenant, webhook, event, run, seq)
        VALUES (NEW.tenant, v_webhook, v_event, NEW.run, NEW.seq);
        PERFORM pg_notify('perdure_deliveries', NEW.tenant || ' ' || v_webhook);
    END LOOP;
    RETURN NULL;
END $$;
