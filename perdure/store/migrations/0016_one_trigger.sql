-- One trigger follows every new entry, where there were fourteen. PostgreSQL parses each trigger's WHEN clause
-- again for every INSERT, whereas a function's conditions are parsed once.

-- Each of their functions keeps its name and body, and now takes the entry as an argument. Its result means nothing.
DO $$
DECLARE
    f record;
BEGIN
    FOR f IN SELECT proname, prosrc FROM pg_proc WHERE pronamespace = 'perdure'::regnamespace AND proname IN (
        'count_cost', 'count_tokens', 'enforce_policy', 'follow_debt', 'follow_fork', 'follow_recall',
        'follow_request', 'follow_run', 'follow_wait', 'follow_write', 'queue_deliveries', 'require_clear_way',
        'require_look_at_relatives'
    ) LOOP
        EXECUTE format('DROP FUNCTION %I() CASCADE', f.proname);
        EXECUTE format('CREATE FUNCTION %I(new ledger) RETURNS boolean LANGUAGE plpgsql AS %L', f.proname, f.prosrc);
    END LOOP;
END $$;

-- An assignment calls a function more cheaply than PERFORM, which starts a query.
CREATE FUNCTION follow_entry() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    unused boolean;
BEGIN
    IF NEW.kind IN ('completion', 'error') AND NEW.facts ? 'model' THEN
        unused := count_cost(NEW);
    END IF;
    IF NEW.facts ? 'tokens' THEN
        unused := count_tokens(NEW);
    END IF;
    -- Most entries are of these two kinds, which nothing in this block is for.
    IF NEW.kind NOT IN ('intent', 'completion') THEN
        IF NEW.kind IN ('vote', 'edit', 'reminded', 'escalated')
            OR NEW.kind = 'decision' AND NEW.facts->>'status' = 'approved'
        THEN
            unused := enforce_policy(NEW);
        END IF;
        IF NEW.kind = 'fork' THEN
            unused := follow_fork(NEW);
        END IF;
        unused := CASE
            WHEN NEW.kind IN ('owed', 'settled') THEN follow_debt(NEW)
            WHEN NEW.kind = 'recalled' THEN follow_recall(NEW)
            WHEN NEW.kind IN ('request', 'decision', 'expired', 'void', 'used') THEN follow_request(NEW)
            WHEN NEW.kind IN ('created', 'started', 'resumed', 'cancel', 'ended', 'rollback', 'fork') THEN follow_run(NEW)
            WHEN NEW.kind IN ('waiting', 'blocked', 'continued') THEN follow_wait(NEW)
            WHEN NEW.kind = 'write' THEN follow_write(NEW)
        END;
        IF NEW.kind IN ('request', 'ended', 'reminded', 'escalated') THEN
            unused := queue_deliveries(NEW);
        END IF;
    END IF;
    IF (NEW.topic = 'effect' OR NEW.kind = 'retry' AND NEW.facts ? 'changes_world') AND NOT NEW.position ^@ '!' THEN
        unused := require_clear_way(NEW);
        IF NEW.topic = 'effect' AND NOT NEW.facts ?| ARRAY['relatives', 'egress'] THEN
            unused := require_look_at_relatives(NEW);
        END IF;
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER follow_entry AFTER INSERT ON ledger FOR EACH ROW EXECUTE FUNCTION follow_entry();

-- As before. Most tenants have no limit on tokens, and looking costs less than an UPDATE that finds no row.
CREATE OR REPLACE FUNCTION count_tokens(new ledger) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    v_day date := (NEW.at AT TIME ZONE 'UTC')::date;
BEGIN
    IF EXISTS (SELECT FROM tenant_limits WHERE tenant = NEW.tenant AND tokens_per_day IS NOT NULL) THEN
        UPDATE tenant_limits SET day = greatest(day, v_day),
            tokens = CASE WHEN day >= v_day THEN tokens ELSE 0 END + (NEW.facts->>'tokens')::bigint
        WHERE tenant = NEW.tenant AND tokens_per_day IS NOT NULL AND is_own(NEW.run, NEW.seq);
    END IF;
    RETURN NULL;
END $$;

-- The append() that takes exact forms did its work through the other, and so locked the run twice. Now it is
-- the other way round. The guards are as before.
CREATE OR REPLACE FUNCTION append(
    p_run uuid, p_epoch integer, p_position text, p_after bigint, p_clock bigint, p_entries jsonb,
    p_hashes bytea[], p_bodies bytea[], p_exacts bytea[],
    OUT o_head bigint, OUT o_at timestamptz, OUT o_epoch integer
) LANGUAGE plpgsql SECURITY DEFINER SET search_path = perdure, pg_temp AS $$
DECLARE
    r runs := lock_run(p_run);
    e jsonb;
BEGIN
    IF p_epoch IS NOT NULL AND (p_epoch <> r.epoch OR r.status <> 'running') THEN
        RAISE EXCEPTION 'the run has moved on' USING ERRCODE = 'PD001';
    END IF;
    IF p_clock > r.head THEN
        RAISE EXCEPTION 'the ledger ends at %, before %', r.head, p_clock USING ERRCODE = 'PD006';
    END IF;
    IF p_after IS NOT NULL AND p_after <> (
        -- max(seq + 0) keeps the planner on the position index, off a backward scan of the whole run.
        SELECT coalesce(max(seq + 0), 0) FROM ledger
        WHERE run = p_run AND position = p_position AND (position ^@ '!' OR NOT seq <@ r.undone)
    ) THEN
        RAISE EXCEPTION 'the position has moved on' USING ERRCODE = 'PD002';
    END IF;

    FOR i IN 1..cardinality(p_hashes) LOOP
        INSERT INTO payloads VALUES (p_run, r.tenant, p_hashes[i], p_bodies[i], p_exacts[i]) ON CONFLICT DO NOTHING;
    END LOOP;
    o_head := r.head;
    o_at := clock_timestamp();
    o_epoch := r.epoch;
    FOR i IN 0..jsonb_array_length(p_entries) - 1 LOOP
        e := p_entries->i;
        IF r.cancelling THEN
            IF e->>'kind' IN ('intent', 'retry') AND NOT (e->>'position') ^@ '!' THEN
                RAISE EXCEPTION 'the run is being cancelled' USING ERRCODE = 'PD001';
            END IF;
        END IF;
        IF e->'facts' ? 'tokens' THEN
            r.turns := r.turns + 1;
            r.tokens := r.tokens + (e->'facts'->>'tokens')::bigint;
        END IF;
        o_head := o_head + 1;
        INSERT INTO ledger VALUES (
            p_run, o_head, o_at, r.epoch, r.tenant, e->>'kind', e->>'position', e->>'step', e->>'agent',
            e->>'topic', e->'facts', decode(e->>'payload', 'hex')
        );
    END LOOP;
    UPDATE runs SET head = o_head, updated_at = o_at, turns = r.turns, tokens = r.tokens, asleep = false
    WHERE uid = p_run;
END $$;

CREATE OR REPLACE FUNCTION append(
    p_run uuid, p_epoch integer, p_position text, p_after bigint, p_clock bigint,
    p_entries jsonb, p_hashes bytea[], p_bodies bytea[], OUT o_head bigint, OUT o_at timestamptz, OUT o_epoch integer
) LANGUAGE plpgsql SECURITY DEFINER SET search_path = perdure, pg_temp AS $$
BEGIN
    SELECT * INTO o_head, o_at, o_epoch
    FROM append(p_run, p_epoch, p_position, p_after, p_clock, p_entries, p_hashes, p_bodies, '{}');
END $$;
