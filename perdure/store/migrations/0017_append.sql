-- How far a test has moved the run's clock on. Only the tables' owner can set it.
ALTER TABLE runs ADD skipped interval;

-- A commit that carries a held result is guarded by the ledger's head: with no p_position, p_after must be the
-- run's last entry. The rest is as before.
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
    IF p_position IS NULL THEN
        IF p_after <> r.head THEN
            RAISE EXCEPTION 'the ledger has moved on' USING ERRCODE = 'PD002';
        END IF;
    ELSIF p_after <> (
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
    o_at := clock_timestamp() + coalesce(r.skipped, '0');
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

-- As before. PostgreSQL plans the query of an SQL function anew in every transaction, and this one's only once.
CREATE OR REPLACE FUNCTION is_own(p_run uuid, p_seq bigint) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT p_seq > inherited FROM perdure.runs WHERE uid = p_run);
END $$;
