SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE SCHEMA perdure;

ALTER SCHEMA perdure OWNER TO perdure_owner;

CREATE FUNCTION perdure.add_search_terms(p_listing text, p_number bigint, p_run uuid, p_text text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO search_terms SELECT current_tenant(), p_listing, unnest(search_words(p_text)), p_number, p_run
    ON CONFLICT DO NOTHING;
END $$;

ALTER FUNCTION perdure.add_search_terms(p_listing text, p_number bigint, p_run uuid, p_text text) OWNER TO perdure_owner;

CREATE FUNCTION perdure.all_memory_words(p_text text) RETURNS SETOF text
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT unnest(memory_words(substr(p_text, start, 51000))) FROM generate_series(1, length(p_text), 50000) start
$$;

ALTER FUNCTION perdure.all_memory_words(p_text text) OWNER TO perdure_owner;

CREATE FUNCTION perdure.append(p_run uuid, p_epoch integer, p_position text, p_after bigint, p_clock bigint, p_entries jsonb, p_hashes bytea[], p_bodies bytea[], OUT o_head bigint, OUT o_at timestamp with time zone, OUT o_epoch integer) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'perdure', 'pg_temp'
    AS $$
BEGIN
    SELECT * INTO o_head, o_at, o_epoch
    FROM append(p_run, p_epoch, p_position, p_after, p_clock, p_entries, p_hashes, p_bodies, '{}');
END $$;

ALTER FUNCTION perdure.append(p_run uuid, p_epoch integer, p_position text, p_after bigint, p_clock bigint, p_entries jsonb, p_hashes bytea[], p_bodies bytea[], OUT o_head bigint, OUT o_at timestamp with time zone, OUT o_epoch integer) OWNER TO perdure_owner;

CREATE FUNCTION perdure.append(p_run uuid, p_epoch integer, p_position text, p_after bigint, p_clock bigint, p_entries jsonb, p_hashes bytea[], p_bodies bytea[], p_exacts bytea[], OUT o_head bigint, OUT o_at timestamp with time zone, OUT o_epoch integer) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'perdure', 'pg_temp'
    AS $$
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

ALTER FUNCTION perdure.append(p_run uuid, p_epoch integer, p_position text, p_after bigint, p_clock bigint, p_entries jsonb, p_hashes bytea[], p_bodies bytea[], p_exacts bytea[], OUT o_head bigint, OUT o_at timestamp with time zone, OUT o_epoch integer) OWNER TO perdure_owner;

CREATE FUNCTION perdure.begin_erasure(p_run uuid) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'perdure', 'pg_temp'
    AS $_$
DECLARE
    v_tenant text := current_tenant();
    v_prefix text := CASE WHEN v_tenant = 'default' THEN '' ELSE 'tenant:' || v_tenant || ':' END;
    v_number bigint;
    v_runs bigint;
    v_rows bigint;
    v_table name;
BEGIN
    IF p_run IS NULL THEN
        PERFORM pg_advisory_xact_lock(1, hashtext(v_tenant));
        SELECT max(number) INTO v_number FROM erasures JOIN tenants USING (tenant)
        WHERE tenant = v_tenant AND run IS NULL AND erased_at IS NOT NULL;
    ELSE
        PERFORM FROM runs WHERE uid = p_run AND tenant = v_tenant FOR NO KEY UPDATE;
        IF NOT FOUND THEN
            RAISE EXCEPTION 'the run is unknown' USING ERRCODE = 'PD005';
        END IF;
        SELECT number INTO v_number FROM erasures WHERE run = p_run;
    END IF;

    IF v_number IS NULL THEN
        INSERT INTO erasures (tenant, run) VALUES (v_tenant, p_run) RETURNING number INTO v_number;
        UPDATE tenants SET erased_at = now() WHERE tenant = v_tenant AND p_run IS NULL;
        -- From here on, append() refuses these runs.
        UPDATE runs SET key = NULL, cancelling = false, updated_at = now(),
            status = CASE status WHEN 'running' THEN 'cancelled' ELSE status END
        WHERE tenant = v_tenant AND key IS NOT NULL AND (p_run IS NULL OR uid = p_run);
        GET DIAGNOSTICS v_runs = ROW_COUNT;

        INSERT INTO erasure_tasks (erasure, tenant, kind, name, host)
        SELECT v_number, v_tenant, 'vm', id, host FROM vms
        WHERE tenant = v_tenant AND (p_run IS NULL OR id ^@ (p_run || '/'));
        IF p_run IS NULL THEN
            -- A fork can be all that is left of a VM: it has snapshots, but never had a lease.
            INSERT INTO erasure_tasks (erasure, tenant, kind, name)
            SELECT v_number, v_tenant, 'store', '' WHERE EXISTS (SELECT FROM vms WHERE tenant = v_tenant)
                OR EXISTS (SELECT FROM erasures WHERE tenant = v_tenant AND vms > 0);
            FOR v_table IN SELECT tables_with('workflow_id') INTERSECT SELECT tables_with('tenant') LOOP
                EXECUTE format(
                    'INSERT INTO erasure_tasks (erasure, tenant, kind, name) SELECT $1, $2, ''workflow'', workflow_id'
                    ' FROM %I WHERE tenant = $2 AND workflow_id IS NOT NULL ON CONFLICT DO NOTHING', v_table
                ) USING v_number, v_tenant;
            END LOOP;
        ELSE
            -- Erased ancestors may have left snapshots for this fork's sake.
            INSERT INTO erasure_tasks (erasure, tenant, kind, name)
            SELECT DISTINCT v_number, v_tenant, 'vm', parent.uid || '/' || (used.facts->>'sandbox')
            FROM ledger fork JOIN runs parent ON parent.uid = (fork.facts->>'parent')::uuid
                JOIN ledger used ON used.run = parent.uid AND used.topic > 'vm:' AND used.topic < 'vm;'
            WHERE fork.run = p_run AND fork.position = '!run' AND fork.kind = 'fork' AND parent.key IS NULL
                AND used.facts ? 'sandbox'
            ON CONFLICT DO NOTHING;
        END IF;
        -- Hosts need the lease and the tenant's key to release a VM.
        v_rows := delete_rows(p_run, '{vms,tenant_salts}');
        UPDATE erasures SET runs = v_runs, rows = v_rows WHERE number = v_number;
    END IF;

    INSERT INTO erasure_tasks (erasure, tenant, kind, name)
    SELECT v_number, v_tenant, 'workflow', v_prefix || id FROM runs
    WHERE tenant = v_tenant AND (p_run IS NULL OR uid = p_run)
    ON CONFLICT DO NOTHING;
    UPDATE erasures SET touched_at = clock_timestamp() WHERE number = v_number;
    RETURN v_number;
END $_$;

ALTER FUNCTION perdure.begin_erasure(p_run uuid) OWNER TO perdure_owner;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE perdure.ledger (
    run uuid NOT NULL,
    seq bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    epoch integer NOT NULL,
    tenant text NOT NULL,
    kind text NOT NULL,
    "position" text NOT NULL COLLATE pg_catalog."C",
    step text,
    agent text,
    topic text COLLATE pg_catalog."C",
    facts jsonb NOT NULL,
    payload bytea
);

ALTER TABLE ONLY perdure.ledger FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.ledger OWNER TO perdure_owner;

CREATE FUNCTION perdure.count_cost(new perdure.ledger) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    f jsonb := NEW.facts;
    v_day date := (NEW.at AT TIME ZONE 'UTC')::date;
    v_cost numeric := f->>'cost';
    v_prompt bigint := coalesce(f->>'prompt_tokens', f->>'spent_prompt_tokens', '0');
    v_completion bigint := CASE WHEN v_prompt > 0 AND f ? 'tokens' THEN (f->>'tokens')::bigint - v_prompt
        ELSE coalesce(f->>'spent_completion_tokens', '0')::bigint END;
BEGIN
    DELETE FROM cost_holds WHERE run = NEW.run AND position = NEW.position;
    -- A request that the server refused has used nothing.
    IF NEW.kind = 'error' AND v_cost IS NULL AND v_prompt = 0 OR NOT is_own(NEW.run, NEW.seq) THEN
        RETURN NULL;
    END IF;
    INSERT INTO spending AS s VALUES (
        NEW.run, NEW.tenant, v_day, f->>'model', 1, (v_cost IS NULL)::integer,
        v_prompt, coalesce(f->>'cached_tokens', '0')::bigint, v_completion, coalesce(f->>'thinking_tokens', '0')::bigint,
        coalesce(v_cost, 0), coalesce(v_cost, 0)
    ) ON CONFLICT (run, day, model) DO UPDATE SET
        calls = s.calls + 1, unpriced_calls = s.unpriced_calls + excluded.unpriced_calls,
        prompt_tokens = s.prompt_tokens + excluded.prompt_tokens, cached_tokens = s.cached_tokens + excluded.cached_tokens,
        completion_tokens = s.completion_tokens + excluded.completion_tokens,
        thinking_tokens = s.thinking_tokens + excluded.thinking_tokens,
        cost = s.cost + excluded.cost, dearest_call = greatest(s.dearest_call, excluded.cost);
    IF v_cost > 0 THEN
        UPDATE tenant_limits SET cost_day = greatest(cost_day, v_day),
            cost = CASE WHEN cost_day >= v_day THEN cost ELSE 0 END + v_cost
        WHERE tenant = NEW.tenant AND cost_per_day IS NOT NULL;
    END IF;
    RETURN NULL;
END $$;

ALTER FUNCTION perdure.count_cost(new perdure.ledger) OWNER TO perdure_owner;

CREATE FUNCTION perdure.count_tokens(new perdure.ledger) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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

ALTER FUNCTION perdure.count_tokens(new perdure.ledger) OWNER TO perdure_owner;

CREATE FUNCTION perdure.current_tenant() RETURNS text
    LANGUAGE sql STABLE
    RETURN current_setting('perdure.tenant'::text, true);

ALTER FUNCTION perdure.current_tenant() OWNER TO perdure_owner;

CREATE FUNCTION perdure.delete_resident(p_resident uuid) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'perdure', 'pg_temp'
    AS $$
BEGIN
    INSERT INTO leftovers (tenant, kind, name, host)
    SELECT tenant, 'resident', workflow_id, NULL FROM residents WHERE uid = p_resident AND tenant = current_tenant()
    UNION ALL SELECT tenant, 'vm', id, host FROM vms WHERE tenant = current_tenant() AND id ^@ (p_resident || '/')
    ON CONFLICT (tenant, kind, name) DO UPDATE SET since = excluded.since, due_at = excluded.due_at;
    DELETE FROM starters WHERE tenant = current_tenant() AND run IS NULL AND task ^@ (p_resident || '/');
    DELETE FROM residents WHERE uid = p_resident AND tenant = current_tenant();
END $$;

ALTER FUNCTION perdure.delete_resident(p_resident uuid) OWNER TO perdure_owner;

CREATE FUNCTION perdure.delete_rows(p_run uuid, p_spared name[]) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_scope name := CASE WHEN p_run IS NULL THEN 'tenant' ELSE 'run' END;
    v_deletes text;
    v_counts text;
    v_rows bigint;
BEGIN
    SELECT string_agg(format('%I AS (DELETE FROM %I WHERE %I = %L RETURNING 1)',
            'from_' || t, t, v_scope, coalesce(p_run::text, current_tenant())), ', '),
        string_agg(format('(SELECT count(*) FROM %I)', 'from_' || t), ' + ')
    INTO v_deletes, v_counts
    FROM tables_with(v_scope) t
    WHERE t <> ALL (p_spared) AND t::text NOT IN (SELECT relation FROM erasure_exemptions WHERE scope = v_scope::text);
    EXECUTE format('WITH %s SELECT %s', v_deletes, v_counts) INTO v_rows;
    RETURN v_rows;
END $$;

ALTER FUNCTION perdure.delete_rows(p_run uuid, p_spared name[]) OWNER TO perdure_owner;

CREATE FUNCTION perdure.delete_runs(p_runs uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $_$
DECLARE
    v_tenant text := current_tenant();
    v_prefix text := CASE WHEN v_tenant = 'default' THEN '' ELSE 'tenant:' || v_tenant || ':' END;
BEGIN
    -- A start that was refused did nothing, so it does not use its id up.
    INSERT INTO used_ids SELECT id_hash(tenant, id) FROM runs WHERE uid = ANY(p_runs) AND (opened OR status <> 'failed');
    INSERT INTO leftovers (tenant, kind, name, host)
    SELECT tenant, 'workflow', v_prefix || id, NULL FROM runs WHERE uid = ANY(p_runs) AND (opened OR status <> 'failed')
    UNION ALL SELECT tenant, 'vm', id, host FROM vms WHERE tenant = v_tenant AND split_part(id, '/', 1) = ANY(p_runs::text[])
    ON CONFLICT DO NOTHING;
    INSERT INTO past_spending AS p
    SELECT v_tenant, day, pipeline, model, sum(calls), sum(unpriced_calls), sum(prompt_tokens), sum(cached_tokens),
        sum(completion_tokens), sum(thinking_tokens), sum(cost)
    FROM spending JOIN runs ON uid = run WHERE run = ANY(p_runs) GROUP BY 2, 3, 4 ORDER BY 2, 3, 4
    ON CONFLICT (tenant, day, pipeline, model) DO UPDATE SET
        calls = p.calls + excluded.calls, unpriced_calls = p.unpriced_calls + excluded.unpriced_calls,
        prompt_tokens = p.prompt_tokens + excluded.prompt_tokens, cached_tokens = p.cached_tokens + excluded.cached_tokens,
        completion_tokens = p.completion_tokens + excluded.completion_tokens,
        thinking_tokens = p.thinking_tokens + excluded.thinking_tokens, cost = p.cost + excluded.cost;
    -- A task's row stays, so that a repeated message is still known. Memory outlives the run that wrote it.
    UPDATE resident_tasks SET body = NULL, run = NULL WHERE run = ANY(p_runs);
    PERFORM set_config('perdure.expiring', 'on', true);
    -- It is one statement, so foreign keys set no order.
    EXECUTE (
        SELECT format('WITH %s DELETE FROM runs WHERE uid = ANY($1)',
            string_agg(format('%I AS (DELETE FROM %I WHERE run = ANY($1))', 'from_' || t, t), ', '))
        FROM tables_with('run') t WHERE t <> ALL ('{memories,resident_tasks}')
    ) USING p_runs;
    PERFORM set_config('perdure.expiring', '', true);
END $_$;

ALTER FUNCTION perdure.delete_runs(p_runs uuid[]) OWNER TO perdure_owner;

CREATE FUNCTION perdure.enforce_policy(new perdure.ledger) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_id text := NEW.facts->>'request';
    v_voter text := NEW.facts->>'voter';
    asked requests;
    v_policy jsonb;
    v_quorum integer;
    v_votes integer;
BEGIN
    IF NOT is_own(NEW.run, NEW.seq) THEN
        RETURN NULL;
    END IF;
    SELECT * INTO asked FROM requests
    WHERE id = v_id AND run = NEW.run AND status = 'open' AND (expires_at IS NULL OR NEW.at < expires_at);
    IF NOT FOUND OR (NEW.kind = 'escalated' AND asked.escalated) THEN
        RAISE EXCEPTION 'the request % takes no % entry now', v_id, NEW.kind USING ERRCODE = 'PD003';
    END IF;
    IF NEW.kind IN ('reminded', 'escalated') THEN
        UPDATE requests SET escalated = true WHERE id = v_id AND NEW.kind = 'escalated';
        RETURN NULL;
    END IF;

    SELECT facts INTO v_policy FROM ledger WHERE run = NEW.run AND seq = asked.seq;
    v_quorum := coalesce((v_policy->>'quorum')::integer, 1);
    IF v_voter IS NULL AND (v_quorum > 1 OR v_policy ? 'exclude_starter') THEN
        RAISE EXCEPTION 'The request % needs the name of each person who approves.', v_id USING ERRCODE = 'PD008';
    END IF;
    IF v_policy->'excluded' ? v_voter THEN
        RAISE EXCEPTION 'Whoever started the run can''t approve the request %.', v_id USING ERRCODE = 'PD008';
    END IF;
    IF NEW.kind = 'edit' THEN
        IF (v_policy->'editable' @> (NEW.facts->'fields')) IS NOT TRUE THEN
            RAISE EXCEPTION 'The request % allows no such edit.', v_id USING ERRCODE = 'PD008';
        END IF;
    ELSIF v_quorum > 1 OR NEW.kind = 'vote' THEN
        INSERT INTO votes VALUES (NEW.run, NEW.tenant, v_id, v_voter) ON CONFLICT DO NOTHING;
        IF NOT FOUND THEN
            RAISE EXCEPTION 'That person has approved the request % already.', v_id USING ERRCODE = 'PD008';
        END IF;
        SELECT count(*) INTO v_votes FROM votes WHERE run = NEW.run AND request = v_id;
        IF (NEW.kind = 'decision') <> (v_votes >= v_quorum) THEN
            RAISE EXCEPTION 'The request % needs % approvals, and has %.', v_id, v_quorum, v_votes
                USING ERRCODE = 'PD008';
        END IF;
    END IF;
    RETURN NULL;
END $$;

ALTER FUNCTION perdure.enforce_policy(new perdure.ledger) OWNER TO perdure_owner;

CREATE FUNCTION perdure.erase_clones() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO erasure_tasks (erasure, tenant, kind, name, host)
    SELECT NEW.number, tenant, 'vm', run || '/!' || id, host FROM looks
    WHERE tenant = NEW.tenant AND run = coalesce(NEW.run, run) AND host IS NOT NULL;
    RETURN NULL;
END $$;

ALTER FUNCTION perdure.erase_clones() OWNER TO perdure_owner;

CREATE FUNCTION perdure.erase_memories(p_ids text[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'perdure', 'pg_temp'
    AS $$
DECLARE
    seen record;
    held payloads;
    v_body bytea;
BEGIN
    WITH emptied AS (
        UPDATE memories
        SET status = 'erased', subject = NULL, body = NULL, terms = '{}', clues = '{}', watches = '{}', author = NULL
        WHERE id = ANY(p_ids) AND tenant = current_tenant() RETURNING id
    ) SELECT array_agg(id) INTO p_ids FROM emptied;
    DELETE FROM memory_embeddings WHERE memory = ANY(p_ids);
    DELETE FROM resident_triggers WHERE id = ANY(p_ids) AND schedule IS NULL;
    FOR seen IN
        SELECT run, '\[(' || string_agg(DISTINCT memory, '|') || '), (?:[^"\\]|\\[^n])*' AS line
        FROM memory_uses WHERE memory = ANY(p_ids) GROUP BY run
    LOOP
        FOR held IN SELECT * FROM payloads WHERE run = seen.run AND position('[m_'::bytea IN body) > 0 LOOP
            -- As LATIN1, any bytes are text.
            v_body := convert_to(
                regexp_replace(convert_from(held.body, 'LATIN1'), seen.line, '[\1 was erased]', 'g'), 'LATIN1');
            IF v_body <> held.body THEN
                DELETE FROM payloads WHERE run = held.run AND hash = held.hash;
                INSERT INTO payloads VALUES (held.run, held.tenant, held.hash, v_body);
            END IF;
        END LOOP;
    END LOOP;
END $$;

ALTER FUNCTION perdure.erase_memories(p_ids text[]) OWNER TO perdure_owner;

CREATE FUNCTION perdure.expire_runs(p_task_queue text, p_most integer) RETURNS integer
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'perdure', 'pg_temp'
    AS $$
DECLARE
    v_pipeline text := '';
    v_keep interval;
    v_run uuid;
    v_locked uuid[];
    v_runs uuid[] := '{}';
BEGIN
    -- One process at a time for each tenant, and none while the tenant is being erased.
    IF NOT (pg_try_advisory_xact_lock(7, hashtext(current_tenant()))
        AND pg_try_advisory_xact_lock_shared(1, hashtext(current_tenant())))
    THEN
        RETURN 0;
    END IF;
    LOOP
        SELECT min(pipeline) INTO v_pipeline FROM runs WHERE tenant = current_tenant() AND pipeline > v_pipeline;
        EXIT WHEN v_pipeline IS NULL OR cardinality(v_runs) >= p_most;
        v_keep := kept_for(p_task_queue, v_pipeline);
        CONTINUE WHEN v_keep IS NULL;
        FOR v_run IN
            SELECT uid FROM runs
            WHERE tenant = current_tenant() AND pipeline = v_pipeline AND created_at < now() - v_keep AND key IS NOT NULL
                AND task_queue = p_task_queue AND status <> 'running' AND has_expired(uid, v_keep)
            ORDER BY created_at LIMIT p_most - cardinality(v_runs)
        LOOP
            CONTINUE WHEN v_run = ANY(v_runs);
            v_locked := ARRAY(
                SELECT uid FROM runs WHERE key IS NOT NULL AND uid = ANY(ARRAY(
                    SELECT uid FROM runs WHERE family = (SELECT family FROM runs WHERE uid = v_run)) || v_run)
                FOR UPDATE SKIP LOCKED);
            -- Someone may have retried or forked it meanwhile, or may be doing so.
            IF v_run = ANY(v_locked) AND has_expired(v_run, v_keep) AND NOT EXISTS (
                SELECT FROM runs WHERE family = (SELECT family FROM runs WHERE uid = v_run)
                    AND key IS NOT NULL AND uid <> ALL(v_locked)
            ) THEN
                v_runs := v_runs || v_locked;
            END IF;
        END LOOP;
    END LOOP;
    IF cardinality(v_runs) > 0 THEN
        PERFORM delete_runs(v_runs);
    END IF;
    RETURN cardinality(v_runs);
END $$;

ALTER FUNCTION perdure.expire_runs(p_task_queue text, p_most integer) OWNER TO perdure_owner;

CREATE FUNCTION perdure.finish_erasure(p_erasure bigint) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'perdure', 'pg_temp'
    AS $$
DECLARE
    v_run uuid;
    v_rows bigint;
BEGIN
    SELECT run INTO v_run FROM erasures
    WHERE number = p_erasure AND tenant = current_tenant() AND finished_at IS NULL
        AND NOT EXISTS (SELECT FROM erasure_tasks WHERE erasure = p_erasure)
    FOR NO KEY UPDATE;
    IF FOUND THEN
        v_rows := delete_rows(v_run, '{}');
        UPDATE erasures SET rows = rows + v_rows, finished_at = clock_timestamp() WHERE number = p_erasure;
    END IF;
END $$;

ALTER FUNCTION perdure.finish_erasure(p_erasure bigint) OWNER TO perdure_owner;

CREATE FUNCTION perdure.finish_erasure_task(p_erasure bigint, p_kind text, p_name text, p_bytes bigint) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'perdure', 'pg_temp'
    AS $$
DECLARE
    task erasure_tasks;
BEGIN
    DELETE FROM erasure_tasks WHERE erasure = p_erasure AND kind = p_kind AND name = p_name
        AND tenant = current_tenant() RETURNING * INTO task;
    IF FOUND THEN
        DELETE FROM vms WHERE p_kind = 'vm' AND tenant = task.tenant AND id = p_name;
        UPDATE erasures SET histories = histories + task.found, vms = vms + (task.host IS NOT NULL)::integer,
            snapshot_bytes = snapshot_bytes + p_bytes
        WHERE number = p_erasure;
    END IF;
END $$;

ALTER FUNCTION perdure.finish_erasure_task(p_erasure bigint, p_kind text, p_name text, p_bytes bigint) OWNER TO perdure_owner;

CREATE FUNCTION perdure.finish_leftover(p_kind text, p_name text, p_since timestamp with time zone) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'perdure', 'pg_temp'
    AS $$
BEGIN
    DELETE FROM leftovers WHERE tenant = current_tenant() AND kind = p_kind AND name = p_name AND since = p_since;
    IF FOUND AND p_kind = 'vm' THEN
        DELETE FROM vms WHERE tenant = current_tenant() AND id = p_name;
    END IF;
END $$;

ALTER FUNCTION perdure.finish_leftover(p_kind text, p_name text, p_since timestamp with time zone) OWNER TO perdure_owner;

CREATE FUNCTION perdure.follow_debt(new perdure.ledger) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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

ALTER FUNCTION perdure.follow_debt(new perdure.ledger) OWNER TO perdure_owner;

CREATE FUNCTION perdure.follow_entry() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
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

ALTER FUNCTION perdure.follow_entry() OWNER TO perdure_owner;

CREATE FUNCTION perdure.follow_fork(new perdure.ledger) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF is_own(NEW.run, NEW.seq) THEN
        PERFORM join_family(NEW.run);
    END IF;
    RETURN NULL;
END $$;

ALTER FUNCTION perdure.follow_fork(new perdure.ledger) OWNER TO perdure_owner;

CREATE FUNCTION perdure.follow_memory() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF OLD.status = 'active' THEN
        DELETE FROM memory_terms
        WHERE tenant = OLD.tenant AND scope = OLD.scope AND term = ANY(OLD.terms) AND number = OLD.number;
    END IF;
    IF NEW.status = 'active' THEN
        INSERT INTO memory_terms SELECT NEW.tenant, NEW.scope, unnest(NEW.terms), NEW.number;
    END IF;
    RETURN NULL;
END $$;

ALTER FUNCTION perdure.follow_memory() OWNER TO perdure_owner;

CREATE FUNCTION perdure.follow_names() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF TG_TABLE_NAME = 'runs' THEN
        PERFORM add_search_terms('run', NEW.number, NEW.uid, NEW.id);
    ELSIF TG_TABLE_NAME = 'requests' THEN
        PERFORM add_search_terms('request', NEW.number, NEW.run, request_names(NEW));
    ELSE
        PERFORM add_search_terms('run', number, uid, NEW.name) FROM runs WHERE uid = NEW.run;
    END IF;
    RETURN NULL;
END $$;

ALTER FUNCTION perdure.follow_names() OWNER TO perdure_owner;

CREATE FUNCTION perdure.follow_recall(new perdure.ledger) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_ids text[] := ARRAY(SELECT jsonb_array_elements_text(NEW.facts->'memories'));
BEGIN
    PERFORM pg_advisory_xact_lock_shared(memory_lock());
    IF is_own(NEW.run, NEW.seq) AND EXISTS (SELECT FROM memories WHERE id = ANY(v_ids) AND status = 'erased') THEN
        RAISE EXCEPTION 'a record was erased since it was read' USING ERRCODE = 'PD002';
    END IF;
    INSERT INTO memory_uses SELECT NEW.tenant, id, NEW.run, NEW.seq FROM memories WHERE id = ANY(v_ids);
    RETURN NULL;
END $$;

ALTER FUNCTION perdure.follow_recall(new perdure.ledger) OWNER TO perdure_owner;

CREATE FUNCTION perdure.follow_request(new perdure.ledger) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_id text := NEW.facts->>'request';
BEGIN
    IF NOT is_own(NEW.run, NEW.seq) THEN
        RETURN NULL;
    END IF;
    CASE NEW.kind
    WHEN 'request' THEN
        INSERT INTO requests (id, tenant, run, seq, kind, expires_at) VALUES (
            v_id, NEW.tenant, NEW.run, NEW.seq, NEW.facts->>'kind',
            NEW.at + make_interval(
                secs => (NEW.facts->>'expires')::float8 - coalesce((NEW.facts->>'age')::float8, 0))
        );
    WHEN 'decision' THEN
        UPDATE requests SET status = NEW.facts->>'status'
        WHERE id = v_id AND run = NEW.run AND status = 'open' AND (expires_at IS NULL OR NEW.at < expires_at);
    WHEN 'expired' THEN
        UPDATE requests SET status = 'expired'
        WHERE id = v_id AND run = NEW.run AND status = 'open' AND NEW.at >= expires_at;
    WHEN 'void' THEN
        UPDATE requests SET status = 'void'
        WHERE id = v_id AND run = NEW.run AND status IN ('open', 'approved', 'resolved');
    ELSE -- used
        UPDATE requests SET status = 'used' WHERE id = v_id AND run = NEW.run AND status = 'approved';
    END CASE;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'the request % takes no % entry now', v_id, NEW.kind USING ERRCODE = 'PD003';
    END IF;
    RETURN NULL;
END $$;

ALTER FUNCTION perdure.follow_request(new perdure.ledger) OWNER TO perdure_owner;

CREATE FUNCTION perdure.follow_run(new perdure.ledger) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF NOT is_own(NEW.run, NEW.seq) THEN
        RETURN NULL;
    END IF;
    CASE NEW.kind
    WHEN 'created' THEN
        UPDATE runs SET status = 'running', cancelling = false,
            pipeline = NEW.facts->>'pipeline', task_queue = NEW.facts->>'task_queue'
        WHERE uid = NEW.run AND NOT opened;
    WHEN 'started' THEN
        UPDATE runs SET opened = true WHERE uid = NEW.run AND NOT opened;
        INSERT INTO partitions SELECT NEW.run, NEW.tenant, * FROM jsonb_each_text(NEW.facts->'owners');
    WHEN 'resumed' THEN
        UPDATE runs SET status = 'running', since = NEW.seq WHERE uid = NEW.run AND status = 'failed';
    WHEN 'cancel' THEN
        UPDATE runs SET status = 'running', cancelling = true WHERE uid = NEW.run;
    WHEN 'ended' THEN
        UPDATE runs SET status = NEW.facts->>'status', cancelling = false
        WHERE uid = NEW.run AND status = 'running';
    ELSE -- rollback, fork
        UPDATE runs SET status = 'running', cancelling = false, epoch = epoch + 1, since = NEW.seq,
            undone = undone + (NEW.facts->>'undone')::int8multirange
        WHERE uid = NEW.run AND opened;
    END CASE;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'the run is in no state for a % entry', NEW.kind USING ERRCODE = 'PD001';
    END IF;
    DELETE FROM waits WHERE run = NEW.run;
    RETURN NULL;
END $$;

ALTER FUNCTION perdure.follow_run(new perdure.ledger) OWNER TO perdure_owner;

CREATE FUNCTION perdure.follow_wait(new perdure.ledger) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    DELETE FROM waits WHERE run = NEW.run AND position = NEW.position;
    IF NEW.kind <> 'continued' AND is_own(NEW.run, NEW.seq) THEN
        INSERT INTO waits VALUES (NEW.run, NEW.tenant, NEW.position, NEW.seq, NEW.kind = 'blocked');
    END IF;
    RETURN NULL;
END $$;

ALTER FUNCTION perdure.follow_wait(new perdure.ledger) OWNER TO perdure_owner;

CREATE FUNCTION perdure.follow_write(new perdure.ledger) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_name text := NEW.facts->>'partition';
    v_prior integer := (NEW.facts->>'prior')::integer;
    v_current integer;
BEGIN
    IF NOT is_own(NEW.run, NEW.seq) THEN
        RETURN NULL;
    END IF;
    SELECT max(version) INTO v_current FROM partition_versions
    WHERE run = NEW.run AND name = v_name AND NOT seq <@ (SELECT undone FROM runs WHERE uid = NEW.run);
    IF v_prior IS DISTINCT FROM v_current THEN
        RAISE EXCEPTION '% is at version %, not %', v_name, v_current, v_prior USING ERRCODE = 'PD004';
    END IF;
    INSERT INTO partition_versions VALUES (
        NEW.run, NEW.tenant, v_name, (NEW.facts->>'version')::integer, NEW.seq, split_part(v_name, '[', 1),
        substring(NEW.step FROM '^[^[#]+'), NEW.agent, NEW.facts->>'agent_version', NEW.at,
        NEW.facts->>'input_hash', v_prior, NEW.facts->>'policy'
    );
    RETURN NULL;
END $$;

ALTER FUNCTION perdure.follow_write(new perdure.ledger) OWNER TO perdure_owner;

CREATE FUNCTION perdure.has_expired(p_run uuid, p_keep interval) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN NOT EXISTS (
        SELECT FROM runs r
        WHERE uid = ANY(ARRAY(SELECT uid FROM runs WHERE family = (SELECT family FROM runs WHERE uid = p_run)) || p_run)
            AND key IS NOT NULL AND (
                status = 'running' OR updated_at > now() - p_keep
                OR EXISTS (SELECT FROM requests WHERE run = r.uid AND status = 'open' OFFSET 0)
                OR EXISTS (SELECT FROM debts WHERE run = r.uid OFFSET 0)
                OR EXISTS (SELECT FROM deliveries WHERE run = r.uid AND due_at IS NOT NULL OFFSET 0)
                OR EXISTS (SELECT FROM resident_tasks WHERE run = r.uid AND NOT finished OFFSET 0)
                OR EXISTS (SELECT FROM looks WHERE tenant = r.tenant AND run = r.uid AND client_until > now() OFFSET 0)));
END $$;

ALTER FUNCTION perdure.has_expired(p_run uuid, p_keep interval) OWNER TO perdure_owner;

CREATE FUNCTION perdure.id_hash(p_tenant text, p_id text) RETURNS uuid
    LANGUAGE sql IMMUTABLE
    RETURN (encode(substr(sha256(convert_to(((p_tenant || ':'::text) || p_id), 'UTF8'::name)), 1, 16), 'hex'::text))::uuid;

ALTER FUNCTION perdure.id_hash(p_tenant text, p_id text) OWNER TO perdure_owner;

CREATE FUNCTION perdure.inherit(p_run uuid, p_parent uuid, p_head bigint, p_old bytea[], p_new bytea[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'perdure', 'pg_temp'
    AS $$
DECLARE
    parent runs := lock_run(p_parent);
BEGIN
    UPDATE runs SET head = p_head, inherited = p_head, opened = true, epoch = parent.epoch, undone = parent.undone
    WHERE uid = p_run AND tenant = parent.tenant AND head = 0 AND p_head <= parent.head;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'only a new run can inherit' USING ERRCODE = 'PD001';
    END IF;
    INSERT INTO partitions SELECT p_run, tenant, name, owner FROM partitions WHERE run = p_parent;
    INSERT INTO ledger
    SELECT p_run, seq, at, epoch, tenant, kind, position, step, agent, topic, facts, hashes.new
    FROM ledger LEFT JOIN unnest(p_old, p_new) AS hashes (old, new) ON hashes.old = payload
    WHERE run = p_parent AND seq <= p_head;
    INSERT INTO partition_versions
    SELECT p_run, tenant, name, version, seq, base, writer, agent, agent_version, written_at, input_hash,
        prior_version, policy_version
    FROM partition_versions WHERE run = p_parent AND seq <= p_head;
END $$;

ALTER FUNCTION perdure.inherit(p_run uuid, p_parent uuid, p_head bigint, p_old bytea[], p_new bytea[]) OWNER TO perdure_owner;

CREATE FUNCTION perdure.is_own(p_run uuid, p_seq bigint) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN (SELECT p_seq > inherited FROM perdure.runs WHERE uid = p_run);
END $$;

ALTER FUNCTION perdure.is_own(p_run uuid, p_seq bigint) OWNER TO perdure_owner;

CREATE PROCEDURE perdure.isolate_tenants(IN relation regclass)
    LANGUAGE plpgsql
    AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', relation);
    EXECUTE format('CREATE POLICY own_tenant ON %s USING (tenant = perdure.current_tenant())', relation);
END $$;

ALTER PROCEDURE perdure.isolate_tenants(IN relation regclass) OWNER TO perdure_owner;

CREATE FUNCTION perdure.join_family(p_run uuid) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_forks jsonb[] := ARRAY(
        SELECT facts FROM ledger WHERE run = p_run AND position = '!run' AND kind = 'fork' ORDER BY seq + 0);
    v_family uuid := v_forks[1]->>'parent';
BEGIN
    UPDATE runs SET family = v_family, rehearsal = coalesce(v_forks[cardinality(v_forks)]->>'effects' = 'false', false)
    WHERE uid = p_run;
    UPDATE runs SET family = v_family WHERE uid = v_family AND family IS NULL;
END $$;

ALTER FUNCTION perdure.join_family(p_run uuid) OWNER TO perdure_owner;

CREATE FUNCTION perdure.keep_scope() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF scope_within(
        (SELECT scope FROM memories WHERE id = NEW.memory), (SELECT scope FROM memories WHERE id = NEW.source)
    ) IS NOT TRUE THEN
        RAISE EXCEPTION 'A record derived from % must stay within its scope.', NEW.source USING ERRCODE = 'PD008';
    END IF;
    RETURN NEW;
END $$;

ALTER FUNCTION perdure.keep_scope() OWNER TO perdure_owner;

CREATE FUNCTION perdure.kept_for(p_task_queue text, p_pipeline text) RETURNS interval
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN coalesce(
        (SELECT keep FROM pipelines WHERE task_queue = p_task_queue AND name = p_pipeline),
        (SELECT keep_days * interval '24 hours' FROM tenant_limits WHERE tenant = current_tenant()));
END $$;

ALTER FUNCTION perdure.kept_for(p_task_queue text, p_pipeline text) OWNER TO perdure_owner;

CREATE FUNCTION perdure.limit_open_runs() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_most bigint := (SELECT open_runs FROM tenant_limits WHERE tenant = NEW.tenant);
BEGIN
    IF v_most IS NOT NULL THEN
        PERFORM pg_advisory_xact_lock(2, hashtext(NEW.tenant));
        IF (SELECT count(*) FROM runs WHERE tenant = NEW.tenant AND status = 'running') > v_most THEN
            RAISE EXCEPTION 'The tenant ''%'' is at its limit of % open runs. Start this one when another has ended.',
                NEW.tenant, v_most USING ERRCODE = 'PD008';
        END IF;
    END IF;
    RETURN NULL;
END $$;

ALTER FUNCTION perdure.limit_open_runs() OWNER TO perdure_owner;

CREATE FUNCTION perdure.lock_family(p_run uuid) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(6, hashtext(family::text)) FROM runs WHERE uid = p_run AND family IS NOT NULL;
END $$;

ALTER FUNCTION perdure.lock_family(p_run uuid) OWNER TO perdure_owner;

CREATE TABLE perdure.runs (
    uid uuid DEFAULT gen_random_uuid() NOT NULL,
    tenant text NOT NULL,
    number bigint NOT NULL,
    id text NOT NULL,
    pipeline text NOT NULL,
    task_queue text NOT NULL,
    key bytea,
    status text DEFAULT 'running'::text NOT NULL,
    opened boolean DEFAULT false NOT NULL,
    cancelling boolean DEFAULT false NOT NULL,
    asleep boolean DEFAULT false NOT NULL,
    epoch integer DEFAULT 0 NOT NULL,
    head bigint DEFAULT 0 NOT NULL,
    since bigint DEFAULT 0 NOT NULL,
    inherited bigint DEFAULT 0 NOT NULL,
    undone int8multirange DEFAULT '{}'::int8multirange NOT NULL,
    turns bigint DEFAULT 0 NOT NULL,
    tokens bigint DEFAULT 0 NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    family uuid,
    rehearsal boolean DEFAULT false NOT NULL,
    skipped interval,
    CONSTRAINT runs_key_check CHECK ((length(key) = 32)),
    CONSTRAINT runs_status_check CHECK ((status = ANY (ARRAY['running'::text, 'completed'::text, 'rejected'::text, 'failed'::text, 'cancelled'::text])))
)
WITH (fillfactor='70');

ALTER TABLE ONLY perdure.runs FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.runs OWNER TO perdure_owner;

CREATE FUNCTION perdure.lock_run(p_run uuid) RETURNS perdure.runs
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'perdure', 'pg_temp'
    AS $$
DECLARE
    r runs;
BEGIN
    SELECT * INTO r FROM runs WHERE uid = p_run AND tenant = current_tenant() FOR NO KEY UPDATE;
    IF r.key IS NULL THEN
        RAISE EXCEPTION 'the run is erased or unknown' USING ERRCODE = 'PD005';
    END IF;
    RETURN r;
END $$;

ALTER FUNCTION perdure.lock_run(p_run uuid) OWNER TO perdure_owner;

CREATE FUNCTION perdure.memory_lock() RETURNS bigint
    LANGUAGE sql STABLE
    RETURN hashtextextended(('perdure.memory:'::text || perdure.current_tenant()), (0)::bigint);

ALTER FUNCTION perdure.memory_lock() OWNER TO perdure_owner;

CREATE FUNCTION perdure.memory_words(p_text text) RETURNS text[]
    LANGUAGE sql IMMUTABLE
    RETURN tsvector_to_array(to_tsvector('english'::regconfig, p_text));

ALTER FUNCTION perdure.memory_words(p_text text) OWNER TO perdure_owner;

CREATE FUNCTION perdure.prepare_embeddings(p_dimensions integer) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'perdure', 'pg_temp'
    AS $_$
DECLARE
    v_schema text := (SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector');
    v_index text := 'memory_embeddings_' || p_dimensions;
BEGIN
    IF v_schema IS NOT NULL AND p_dimensions BETWEEN 1 AND 2000 AND to_regclass(v_index) IS NULL THEN
        PERFORM pg_advisory_xact_lock(hashtextextended(v_index, 0));
        EXECUTE format(
            'CREATE INDEX IF NOT EXISTS %1$I ON memory_embeddings'
            ' USING hnsw ((embedding::%2$s.vector(%3$s)) %2$s.vector_cosine_ops) WHERE dimensions = %3$s',
            v_index, v_schema, p_dimensions);
    END IF;
    RETURN v_schema;
END $_$;

ALTER FUNCTION perdure.prepare_embeddings(p_dimensions integer) OWNER TO perdure_owner;

CREATE FUNCTION perdure.queue_deliveries(new perdure.ledger) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_event text := CASE NEW.kind WHEN 'request' THEN 'request.opened' WHEN 'ended' THEN 'run.ended'
        ELSE 'request.' || NEW.kind END;
    hook record;
    v_told jsonb;
BEGIN
    -- The lock keeps a webhook that is being removed from failing the run's own transaction.
    FOR hook IN
        SELECT id, roles FROM webhooks WHERE tenant = NEW.tenant AND v_event = ANY(events)
            AND (SELECT NEW.seq > inherited AND NOT rehearsal FROM runs WHERE uid = NEW.run)
        FOR KEY SHARE
    LOOP
        IF hook.roles <> '{}' AND NEW.kind <> 'ended' THEN
            SELECT coalesce(e.facts->'roles', '["approver"]') || CASE WHEN q.escalated THEN e.facts->'escalate_to' ELSE '[]' END
            INTO v_told FROM requests q JOIN ledger e USING (run, seq) WHERE q.id = NEW.facts->>'request';
            CONTINUE WHEN NOT v_told ?| hook.roles;
        END IF;
        INSERT INTO deliveries (tenant, webhook, event, run, seq)
        VALUES (NEW.tenant, hook.id, v_event, NEW.run, NEW.seq);
        PERFORM pg_notify('perdure_deliveries', NEW.tenant || ' ' || hook.id);
    END LOOP;
    RETURN NULL;
END $$;

ALTER FUNCTION perdure.queue_deliveries(new perdure.ledger) OWNER TO perdure_owner;

CREATE FUNCTION perdure.raise_revision(p_least bigint) RETURNS bigint
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'perdure', 'pg_temp'
    AS $$
    UPDATE tenants SET revision = greatest(revision + 1, p_least) WHERE tenant = current_tenant() RETURNING revision
$$;

ALTER FUNCTION perdure.raise_revision(p_least bigint) OWNER TO perdure_owner;

CREATE FUNCTION perdure.refuse_edit() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF TG_OP = 'DELETE' AND current_setting('perdure.expiring', true) = 'on' THEN
        RETURN NULL;
    END IF;
    RAISE EXCEPTION '% is append-only', TG_TABLE_NAME USING ERRCODE = 'PD007';
END $$;

ALTER FUNCTION perdure.refuse_edit() OWNER TO perdure_owner;

CREATE FUNCTION perdure.refuse_erased_tenant() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(1, hashtext(NEW.tenant));
    IF EXISTS (SELECT FROM tenants WHERE tenant = NEW.tenant AND erased_at IS NOT NULL) THEN
        RAISE EXCEPTION 'The tenant ''%'' was erased. `perdure tenant reopen %` lets it start afresh.',
            NEW.tenant, NEW.tenant USING ERRCODE = 'PD008';
    END IF;
    RETURN NEW;
END $$;

ALTER FUNCTION perdure.refuse_erased_tenant() OWNER TO perdure_owner;

CREATE FUNCTION perdure.refuse_erased_vm() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'perdure', 'pg_temp'
    AS $$
DECLARE
    v_run text := substring(NEW.id FROM '^([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})/');
BEGIN
    IF (SELECT key IS NULL FROM runs WHERE uid = v_run::uuid FOR SHARE) THEN
        RAISE EXCEPTION 'the run is erased' USING ERRCODE = 'PD005';
    END IF;
    RETURN NULL;
END $$;

ALTER FUNCTION perdure.refuse_erased_vm() OWNER TO perdure_owner;

CREATE FUNCTION perdure.refuse_used_id() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF EXISTS (SELECT FROM used_ids WHERE hash = id_hash(NEW.tenant, NEW.id)) THEN
        RAISE EXCEPTION 'That id belonged to a run that is no longer kept, and can''t be used again.'
            USING ERRCODE = 'PD008';
    END IF;
    RETURN NULL;
END $$;

ALTER FUNCTION perdure.refuse_used_id() OWNER TO perdure_owner;

CREATE FUNCTION perdure.release_file() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    -- After this lock, the next statement sees any holder that was being added or removed.
    PERFORM FROM files WHERE tenant = OLD.tenant AND sha256 = OLD.sha256 FOR UPDATE;
    DELETE FROM files f WHERE tenant = OLD.tenant AND sha256 = OLD.sha256 AND wanted_until IS NULL
        AND NOT EXISTS (SELECT FROM file_holders h WHERE h.tenant = f.tenant AND h.sha256 = f.sha256);
    RETURN NULL;
END $$;

ALTER FUNCTION perdure.release_file() OWNER TO perdure_owner;

CREATE FUNCTION perdure.reopen_tenant() RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'perdure', 'pg_temp'
    AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1, hashtext(current_tenant()));
    IF EXISTS (SELECT FROM erasures WHERE tenant = current_tenant() AND run IS NULL AND finished_at IS NULL) THEN
        RAISE EXCEPTION 'The tenant ''%'' is still being erased.', current_tenant() USING ERRCODE = 'PD008';
    END IF;
    UPDATE tenants SET erased_at = NULL WHERE tenant = current_tenant();
END $$;

ALTER FUNCTION perdure.reopen_tenant() OWNER TO perdure_owner;

CREATE TABLE perdure.requests (
    id text NOT NULL,
    tenant text NOT NULL,
    number bigint NOT NULL,
    run uuid NOT NULL,
    seq bigint NOT NULL,
    kind text NOT NULL,
    status text DEFAULT 'open'::text NOT NULL,
    expires_at timestamp with time zone,
    escalated boolean DEFAULT false NOT NULL,
    CONSTRAINT requests_status_check CHECK ((status = ANY (ARRAY['open'::text, 'approved'::text, 'rejected'::text, 'resolved'::text, 'used'::text, 'expired'::text, 'void'::text])))
);

ALTER TABLE ONLY perdure.requests FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.requests OWNER TO perdure_owner;

CREATE FUNCTION perdure.request_names(asked perdure.requests) RETURNS text
    LANGUAGE sql STABLE
    RETURN (SELECT concat_ws(' '::text, (request_names.asked).id, (e.facts ->> 'tool'::text), e.step, r.id) AS concat_ws FROM (perdure.ledger e JOIN perdure.runs r ON ((r.uid = e.run))) WHERE ((e.run = (request_names.asked).run) AND (e.seq = (request_names.asked).seq)));

ALTER FUNCTION perdure.request_names(asked perdure.requests) OWNER TO perdure_owner;

CREATE FUNCTION perdure.require_clear_way(new perdure.ledger) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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

ALTER FUNCTION perdure.require_clear_way(new perdure.ledger) OWNER TO perdure_owner;

CREATE FUNCTION perdure.require_look_at_relatives(new perdure.ledger) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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

ALTER FUNCTION perdure.require_look_at_relatives(new perdure.ledger) OWNER TO perdure_owner;

CREATE FUNCTION perdure.scope_within(p_inner text, p_outer text) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN ((p_outer = '/'::text) OR ((p_inner || '/'::text) ^@ (p_outer || '/'::text)));

ALTER FUNCTION perdure.scope_within(p_inner text, p_outer text) OWNER TO perdure_owner;

CREATE FUNCTION perdure.search_words(p_text text) RETURNS text[]
    LANGUAGE sql IMMUTABLE
    RETURN ARRAY(SELECT "left"(t.word, 40) AS "left" FROM regexp_split_to_table(lower(search_words.p_text), '[\x01-/:-`{-\x7f]+'::text) WITH ORDINALITY t(word, place) WHERE (t.word <> ''::text) GROUP BY ("left"(t.word, 40)) ORDER BY (min(t.place)) LIMIT 32);

ALTER FUNCTION perdure.search_words(p_text text) OWNER TO perdure_owner;

CREATE FUNCTION perdure.tables_with(p_column name) RETURNS SETOF name
    LANGUAGE sql STABLE
    AS $$
    SELECT relname FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
    WHERE relnamespace = 'perdure'::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition
        AND attname = p_column AND NOT attisdropped
$$;

ALTER FUNCTION perdure.tables_with(p_column name) OWNER TO perdure_owner;

CREATE TABLE perdure.api_tokens (
    id text NOT NULL,
    tenant text NOT NULL,
    hash bytea NOT NULL,
    name text NOT NULL,
    roles text[] NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    expires_at timestamp with time zone,
    pipeline text,
    run_id text
);

ALTER TABLE ONLY perdure.api_tokens FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.api_tokens OWNER TO perdure_owner;

CREATE TABLE perdure.console_sessions (
    hash bytea NOT NULL,
    tenant text NOT NULL,
    token text,
    expires_at timestamp with time zone NOT NULL,
    name text,
    grants jsonb,
    CONSTRAINT console_sessions_check CHECK (((token IS NULL) = ((name IS NOT NULL) AND (grants IS NOT NULL))))
);

ALTER TABLE ONLY perdure.console_sessions FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.console_sessions OWNER TO perdure_owner;

CREATE TABLE perdure.cost_holds (
    run uuid NOT NULL,
    tenant text NOT NULL,
    "position" text NOT NULL COLLATE pg_catalog."C",
    epoch integer NOT NULL,
    dollars numeric NOT NULL,
    until timestamp with time zone NOT NULL
);

ALTER TABLE ONLY perdure.cost_holds FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.cost_holds OWNER TO perdure_owner;

CREATE TABLE perdure.debts (
    run uuid NOT NULL,
    tenant text NOT NULL,
    effect bigint NOT NULL,
    owed_at timestamp with time zone NOT NULL,
    looked bigint DEFAULT 0 NOT NULL
);

ALTER TABLE ONLY perdure.debts FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.debts OWNER TO perdure_owner;

CREATE TABLE perdure.deliveries (
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    tenant text NOT NULL,
    webhook text NOT NULL,
    event text NOT NULL,
    run uuid NOT NULL,
    seq bigint NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    due_at timestamp with time zone DEFAULT now(),
    last_error text
);

ALTER TABLE ONLY perdure.deliveries FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.deliveries OWNER TO perdure_owner;

CREATE UNLOGGED TABLE perdure.drafts (
    run uuid NOT NULL,
    tenant text NOT NULL,
    step text NOT NULL,
    turn integer NOT NULL,
    attempt bigint NOT NULL,
    number integer NOT NULL,
    kind text NOT NULL,
    body bytea NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL
);

ALTER TABLE ONLY perdure.drafts FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.drafts OWNER TO perdure_owner;

CREATE TABLE perdure.erasure_exemptions (
    relation text NOT NULL,
    scope text NOT NULL,
    CONSTRAINT erasure_exemptions_scope_check CHECK ((scope = ANY (ARRAY['run'::text, 'tenant'::text])))
);

ALTER TABLE perdure.erasure_exemptions OWNER TO perdure_owner;

CREATE TABLE perdure.erasure_tasks (
    erasure bigint NOT NULL,
    tenant text NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    host text,
    found bigint DEFAULT 0 NOT NULL,
    since timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT erasure_tasks_kind_check CHECK ((kind = ANY (ARRAY['workflow'::text, 'vm'::text, 'store'::text])))
);

ALTER TABLE ONLY perdure.erasure_tasks FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.erasure_tasks OWNER TO perdure_owner;

CREATE TABLE perdure.erasures (
    number bigint NOT NULL,
    tenant text NOT NULL,
    run uuid,
    begun_at timestamp with time zone DEFAULT now() NOT NULL,
    touched_at timestamp with time zone DEFAULT now() NOT NULL,
    finished_at timestamp with time zone,
    cause bigint,
    runs bigint DEFAULT 0 NOT NULL,
    memories bigint DEFAULT 0 NOT NULL,
    rows bigint DEFAULT 0 NOT NULL,
    histories bigint DEFAULT 0 NOT NULL,
    vms bigint DEFAULT 0 NOT NULL,
    snapshot_bytes bigint DEFAULT 0 NOT NULL
);

ALTER TABLE ONLY perdure.erasures FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.erasures OWNER TO perdure_owner;

ALTER TABLE perdure.erasures ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME perdure.erasures_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE perdure.file_holders (
    run uuid NOT NULL,
    tenant text NOT NULL,
    sha256 text NOT NULL
);

ALTER TABLE ONLY perdure.file_holders FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.file_holders OWNER TO perdure_owner;

CREATE TABLE perdure.files (
    tenant text NOT NULL,
    sha256 text NOT NULL,
    body bytea NOT NULL,
    wanted_until timestamp with time zone
);
ALTER TABLE ONLY perdure.files ALTER COLUMN body SET STORAGE EXTERNAL;

ALTER TABLE ONLY perdure.files FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.files OWNER TO perdure_owner;

CREATE TABLE perdure.gaps (
    tenant text NOT NULL,
    run_id text NOT NULL,
    kind text NOT NULL,
    known_until timestamp with time zone NOT NULL,
    run uuid,
    CONSTRAINT gaps_kind_check CHECK ((kind = ANY (ARRAY['run'::text, 'calls'::text, 'undos'::text, 'snapshot'::text])))
);

ALTER TABLE ONLY perdure.gaps FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.gaps OWNER TO perdure_owner;

CREATE TABLE perdure.grants (
    relation text NOT NULL,
    privileges text NOT NULL
);

ALTER TABLE perdure.grants OWNER TO perdure_owner;

CREATE TABLE perdure.labels (
    run uuid NOT NULL,
    tenant text NOT NULL,
    number bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL COLLATE pg_catalog."C"
);

ALTER TABLE ONLY perdure.labels FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.labels OWNER TO perdure_owner;

CREATE TABLE perdure.leftovers (
    tenant text NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    host text,
    since timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    due_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT leftovers_kind_check CHECK ((kind = ANY (ARRAY['workflow'::text, 'resident'::text, 'vm'::text])))
);

ALTER TABLE ONLY perdure.leftovers FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.leftovers OWNER TO perdure_owner;

CREATE UNLOGGED TABLE perdure.look_messages (
    look uuid NOT NULL,
    tenant text NOT NULL,
    receiver text NOT NULL,
    number bigint NOT NULL,
    sealed bytea NOT NULL,
    CONSTRAINT look_messages_receiver_check CHECK ((receiver = ANY (ARRAY['client'::text, 'host'::text])))
);
ALTER TABLE ONLY perdure.look_messages ALTER COLUMN sealed SET STORAGE EXTERNAL;

ALTER TABLE ONLY perdure.look_messages FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.look_messages OWNER TO perdure_owner;

CREATE TABLE perdure.looks (
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    run uuid NOT NULL,
    tenant text NOT NULL,
    seq bigint NOT NULL,
    preferred text,
    host text,
    passed text[] DEFAULT '{}'::text[] NOT NULL,
    problem text,
    client_key bytea NOT NULL,
    host_key bytea,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    client_until timestamp with time zone NOT NULL,
    host_until timestamp with time zone
);

ALTER TABLE ONLY perdure.looks FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.looks OWNER TO perdure_owner;

CREATE TABLE perdure.master_keys (
    id text NOT NULL,
    is_current boolean DEFAULT false NOT NULL
);

ALTER TABLE perdure.master_keys OWNER TO perdure_owner;

CREATE TABLE perdure.memories (
    id text NOT NULL,
    tenant text NOT NULL,
    number bigint NOT NULL,
    scope text NOT NULL COLLATE pg_catalog."C",
    tier text NOT NULL,
    authority text NOT NULL,
    status text NOT NULL,
    subject text,
    body bytea,
    terms text[] NOT NULL,
    clues text[] NOT NULL,
    run uuid,
    author text,
    watches jsonb NOT NULL,
    valid_from timestamp with time zone NOT NULL,
    valid_until timestamp with time zone,
    at timestamp with time zone NOT NULL,
    successor text,
    embedded text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    spared boolean DEFAULT false NOT NULL,
    CONSTRAINT memories_authority_check CHECK ((authority = ANY (ARRAY['tool'::text, 'agent'::text, 'user'::text]))),
    CONSTRAINT memories_check CHECK (((status = 'erased'::text) = (body IS NULL))),
    CONSTRAINT memories_check1 CHECK (((status <> 'erased'::text) OR ((subject IS NULL) AND (terms = '{}'::text[]) AND (clues = '{}'::text[])))),
    CONSTRAINT memories_id_check CHECK ((id ~ '^m_[0-9a-f]+$'::text)),
    CONSTRAINT memories_status_check CHECK ((status = ANY (ARRAY['active'::text, 'disputed'::text, 'stale'::text, 'superseded'::text, 'retracted'::text, 'expired'::text, 'merged'::text, 'summarised'::text, 'done'::text, 'erased'::text]))),
    CONSTRAINT memories_tier_check CHECK ((tier = ANY (ARRAY['episodic'::text, 'semantic'::text, 'procedural'::text, 'commitment'::text])))
);

ALTER TABLE ONLY perdure.memories FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.memories OWNER TO perdure_owner;

ALTER TABLE perdure.memories ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME perdure.memories_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE perdure.memory_changes (
    tenant text NOT NULL,
    memory text NOT NULL,
    number bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    status text NOT NULL,
    author text NOT NULL,
    why text NOT NULL
);

ALTER TABLE ONLY perdure.memory_changes FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.memory_changes OWNER TO perdure_owner;

ALTER TABLE perdure.memory_changes ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME perdure.memory_changes_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE perdure.memory_embeddings (
    tenant text NOT NULL,
    memory text NOT NULL,
    scope text NOT NULL COLLATE pg_catalog."C",
    model text NOT NULL,
    dimensions integer NOT NULL,
    embedding real[] NOT NULL
);

ALTER TABLE ONLY perdure.memory_embeddings FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.memory_embeddings OWNER TO perdure_owner;

CREATE TABLE perdure.memory_sources (
    tenant text NOT NULL,
    memory text NOT NULL,
    source text NOT NULL
);

ALTER TABLE ONLY perdure.memory_sources FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.memory_sources OWNER TO perdure_owner;

CREATE TABLE perdure.memory_terms (
    tenant text NOT NULL,
    scope text NOT NULL COLLATE pg_catalog."C",
    term text NOT NULL COLLATE pg_catalog."C",
    number bigint NOT NULL
);

ALTER TABLE ONLY perdure.memory_terms FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.memory_terms OWNER TO perdure_owner;

CREATE TABLE perdure.memory_uses (
    tenant text NOT NULL,
    memory text NOT NULL,
    run uuid NOT NULL,
    seq bigint NOT NULL
);

ALTER TABLE ONLY perdure.memory_uses FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.memory_uses OWNER TO perdure_owner;

CREATE TABLE perdure.migrations (
    number integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);

ALTER TABLE perdure.migrations OWNER TO perdure_owner;

CREATE TABLE perdure.oauth_values (
    tenant text NOT NULL,
    key text NOT NULL,
    sealed bytea NOT NULL,
    expires_at timestamp with time zone
);

ALTER TABLE ONLY perdure.oauth_values FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.oauth_values OWNER TO perdure_owner;

CREATE TABLE perdure.partition_versions (
    run uuid NOT NULL,
    tenant text NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    version integer NOT NULL,
    seq bigint NOT NULL,
    base text NOT NULL,
    writer text NOT NULL,
    agent text,
    agent_version text NOT NULL,
    written_at timestamp with time zone NOT NULL,
    input_hash text NOT NULL,
    prior_version integer,
    policy_version text NOT NULL
);

ALTER TABLE ONLY perdure.partition_versions FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.partition_versions OWNER TO perdure_owner;

CREATE TABLE perdure.partitions (
    run uuid NOT NULL,
    tenant text NOT NULL,
    name text NOT NULL,
    owner text NOT NULL
);

ALTER TABLE ONLY perdure.partitions FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.partitions OWNER TO perdure_owner;

CREATE TABLE perdure.past_spending (
    tenant text NOT NULL,
    day date NOT NULL,
    pipeline text NOT NULL,
    model text NOT NULL,
    calls bigint NOT NULL,
    unpriced_calls bigint NOT NULL,
    prompt_tokens bigint NOT NULL,
    cached_tokens bigint NOT NULL,
    completion_tokens bigint NOT NULL,
    thinking_tokens bigint NOT NULL,
    cost numeric NOT NULL
);

ALTER TABLE ONLY perdure.past_spending FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.past_spending OWNER TO perdure_owner;

CREATE TABLE perdure.payloads (
    run uuid NOT NULL,
    tenant text NOT NULL,
    hash bytea NOT NULL,
    body bytea NOT NULL,
    exact bytea
);
ALTER TABLE ONLY perdure.payloads ALTER COLUMN body SET STORAGE MAIN;

ALTER TABLE ONLY perdure.payloads FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.payloads OWNER TO perdure_owner;

CREATE TABLE perdure.pipelines (
    task_queue text NOT NULL,
    name text NOT NULL,
    description bytea NOT NULL,
    deployed_at timestamp with time zone DEFAULT now() NOT NULL,
    keep interval
);

ALTER TABLE perdure.pipelines OWNER TO perdure_owner;

CREATE TABLE perdure.processes (
    id uuid NOT NULL,
    kind text NOT NULL,
    task_queue text NOT NULL,
    host text NOT NULL,
    key_ids text[] NOT NULL,
    seen_at timestamp with time zone NOT NULL,
    serving text[] DEFAULT '{}'::text[] NOT NULL,
    CONSTRAINT processes_kind_check CHECK ((kind = ANY (ARRAY['worker'::text, 'vmhost'::text, 'api'::text])))
)
WITH (fillfactor='50');

ALTER TABLE perdure.processes OWNER TO perdure_owner;

CREATE TABLE perdure.queued_runs (
    run uuid NOT NULL,
    tenant text NOT NULL,
    number bigint NOT NULL,
    admitted_at timestamp with time zone,
    task_queue text
);

ALTER TABLE ONLY perdure.queued_runs FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.queued_runs OWNER TO perdure_owner;

CREATE TABLE perdure.request_turns (
    run uuid NOT NULL,
    "position" text NOT NULL,
    tenant text NOT NULL,
    at timestamp with time zone NOT NULL
);

ALTER TABLE ONLY perdure.request_turns FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.request_turns OWNER TO perdure_owner;

ALTER TABLE perdure.requests ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME perdure.requests_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE perdure.resident_tasks (
    tenant text NOT NULL,
    resident uuid NOT NULL,
    number bigint NOT NULL,
    id text NOT NULL,
    kind text NOT NULL,
    body bytea,
    memory text,
    run uuid,
    finished boolean DEFAULT false NOT NULL,
    at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    CONSTRAINT resident_tasks_kind_check CHECK ((kind = ANY (ARRAY['message'::text, 'event'::text, 'schedule'::text, 'commitment'::text, 'upkeep'::text])))
);

ALTER TABLE ONLY perdure.resident_tasks FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.resident_tasks OWNER TO perdure_owner;

CREATE TABLE perdure.resident_triggers (
    tenant text NOT NULL,
    resident uuid NOT NULL,
    id text NOT NULL,
    schedule text,
    due_at timestamp with time zone,
    event text,
    CONSTRAINT resident_triggers_check CHECK (((due_at IS NULL) <> (event IS NULL)))
);

ALTER TABLE ONLY perdure.resident_triggers FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.resident_triggers OWNER TO perdure_owner;

CREATE TABLE perdure.residents (
    uid uuid DEFAULT gen_random_uuid() NOT NULL,
    tenant text NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    workflow_id text NOT NULL,
    task_queue text NOT NULL,
    tasks bigint DEFAULT 0 NOT NULL,
    machines jsonb DEFAULT '{}'::jsonb NOT NULL,
    declared text DEFAULT ''::text NOT NULL,
    upkeep_at timestamp with time zone,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);

ALTER TABLE ONLY perdure.residents FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.residents OWNER TO perdure_owner;

CREATE TABLE perdure.restores (
    known_until timestamp with time zone NOT NULL,
    finished_at timestamp with time zone
);

ALTER TABLE perdure.restores OWNER TO perdure_owner;

ALTER TABLE perdure.runs ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME perdure.runs_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE perdure.schedules (
    task_queue text NOT NULL,
    id text NOT NULL,
    digest text NOT NULL
);

ALTER TABLE perdure.schedules OWNER TO perdure_owner;

CREATE TABLE perdure.search_terms (
    tenant text NOT NULL,
    listing text NOT NULL,
    term text NOT NULL COLLATE pg_catalog."C",
    number bigint NOT NULL,
    run uuid NOT NULL,
    CONSTRAINT search_terms_listing_check CHECK ((listing = ANY (ARRAY['run'::text, 'request'::text])))
);

ALTER TABLE ONLY perdure.search_terms FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.search_terms OWNER TO perdure_owner;

CREATE TABLE perdure.secrets (
    tenant text NOT NULL,
    name text NOT NULL,
    sealed bytea NOT NULL,
    set_at timestamp with time zone DEFAULT now() NOT NULL
);

ALTER TABLE ONLY perdure.secrets FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.secrets OWNER TO perdure_owner;

CREATE TABLE perdure.spending (
    run uuid NOT NULL,
    tenant text NOT NULL,
    day date NOT NULL,
    model text NOT NULL,
    calls bigint NOT NULL,
    unpriced_calls bigint NOT NULL,
    prompt_tokens bigint NOT NULL,
    cached_tokens bigint NOT NULL,
    completion_tokens bigint NOT NULL,
    thinking_tokens bigint NOT NULL,
    cost numeric NOT NULL,
    dearest_call numeric NOT NULL
)
WITH (fillfactor='70');

ALTER TABLE ONLY perdure.spending FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.spending OWNER TO perdure_owner;

CREATE TABLE perdure.starters (
    tenant text NOT NULL,
    run uuid,
    task text,
    name text NOT NULL,
    verified boolean NOT NULL
);

ALTER TABLE ONLY perdure.starters FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.starters OWNER TO perdure_owner;

CREATE TABLE perdure.tenant_limits (
    tenant text NOT NULL,
    open_runs bigint,
    active_runs bigint,
    tokens_per_day bigint,
    requests_per_minute bigint,
    vms bigint,
    allow_tools text[],
    deny_tools text[] DEFAULT '{}'::text[] NOT NULL,
    own_model_key boolean DEFAULT false NOT NULL,
    day date,
    tokens bigint DEFAULT 0 NOT NULL,
    requests_until timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    cost_per_day numeric,
    cost_day date,
    cost numeric DEFAULT 0 NOT NULL,
    keep_days bigint,
    CONSTRAINT tenant_limits_active_runs_check CHECK ((active_runs >= 0)),
    CONSTRAINT tenant_limits_cost_per_day_check CHECK ((cost_per_day >= (0)::numeric)),
    CONSTRAINT tenant_limits_keep_days_check CHECK ((keep_days > 0)),
    CONSTRAINT tenant_limits_open_runs_check CHECK ((open_runs >= 0)),
    CONSTRAINT tenant_limits_requests_per_minute_check CHECK ((requests_per_minute > 0)),
    CONSTRAINT tenant_limits_tokens_per_day_check CHECK ((tokens_per_day >= 0)),
    CONSTRAINT tenant_limits_vms_check CHECK ((vms >= 0))
)
WITH (fillfactor='50');

ALTER TABLE ONLY perdure.tenant_limits FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.tenant_limits OWNER TO perdure_owner;

CREATE TABLE perdure.tenant_salts (
    tenant text NOT NULL,
    salt bytea,
    key_id text,
    sealed bytea,
    CONSTRAINT tenant_salts_check CHECK ((((salt IS NULL) = (sealed IS NOT NULL)) AND ((sealed IS NULL) = (key_id IS NULL)))),
    CONSTRAINT tenant_salts_salt_check CHECK ((length(salt) = 32))
);

ALTER TABLE ONLY perdure.tenant_salts FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.tenant_salts OWNER TO perdure_owner;

CREATE TABLE perdure.tenants (
    tenant text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    erased_at timestamp with time zone,
    revision bigint DEFAULT 0 NOT NULL,
    CONSTRAINT tenants_tenant_check CHECK ((tenant ~ '^[a-z0-9][a-z0-9_-]{0,62}$'::text))
);

ALTER TABLE perdure.tenants OWNER TO perdure_owner;

CREATE TABLE perdure.tries (
    run uuid NOT NULL,
    tenant text NOT NULL,
    epoch integer NOT NULL,
    since bigint NOT NULL,
    "position" text NOT NULL COLLATE pg_catalog."C",
    function text NOT NULL,
    key text NOT NULL,
    number integer DEFAULT 1 NOT NULL,
    started_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    timeout double precision NOT NULL
);

ALTER TABLE ONLY perdure.tries FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.tries OWNER TO perdure_owner;

CREATE TABLE perdure.used_ids (
    hash uuid NOT NULL
);

ALTER TABLE perdure.used_ids OWNER TO perdure_owner;

CREATE TABLE perdure.vm_claims (
    tenant text NOT NULL,
    vm text NOT NULL,
    at timestamp with time zone NOT NULL
);

ALTER TABLE ONLY perdure.vm_claims FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.vm_claims OWNER TO perdure_owner;

CREATE TABLE perdure.vms (
    tenant text NOT NULL,
    id text NOT NULL,
    host text NOT NULL,
    token bigint DEFAULT 1 NOT NULL,
    tier text DEFAULT 'hot'::text NOT NULL,
    local_bytes bigint DEFAULT 0 NOT NULL,
    stored_bytes bigint DEFAULT 0 NOT NULL,
    running_seconds double precision DEFAULT 0 NOT NULL,
    stored_byte_hours double precision DEFAULT 0 NOT NULL,
    reported_at timestamp with time zone DEFAULT now() NOT NULL
);

ALTER TABLE ONLY perdure.vms FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.vms OWNER TO perdure_owner;

CREATE TABLE perdure.votes (
    run uuid NOT NULL,
    tenant text NOT NULL,
    request text NOT NULL,
    voter text NOT NULL
);

ALTER TABLE ONLY perdure.votes FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.votes OWNER TO perdure_owner;

CREATE TABLE perdure.waits (
    run uuid NOT NULL,
    tenant text NOT NULL,
    "position" text NOT NULL,
    seq bigint NOT NULL,
    blocked boolean NOT NULL
);

ALTER TABLE ONLY perdure.waits FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.waits OWNER TO perdure_owner;

CREATE TABLE perdure.webhooks (
    id text NOT NULL,
    tenant text NOT NULL,
    url text,
    events text[] NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    address bytea,
    label text,
    roles text[] DEFAULT '{}'::text[] NOT NULL,
    details boolean DEFAULT false NOT NULL,
    CONSTRAINT webhooks_check CHECK (((url IS NULL) = (address IS NOT NULL)))
);

ALTER TABLE ONLY perdure.webhooks FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.webhooks OWNER TO perdure_owner;

COPY perdure.api_tokens (id, tenant, hash, name, roles, created_at, expires_at, pipeline, run_id) FROM stdin;
tok_1265996f17c7480d	old-shop	a\\253\\276\\351\\245\\001^\\307\\301W\\214=e\\230\\344a\\310\\376\\233\\264\\371\\025\\233\\030\\247tK\\261`\\255\\021w	cfo	{approver}	2026-12-31 03:39:40.440143+00	\N	\N	\N
\.

COPY perdure.console_sessions (hash, tenant, token, expires_at, name, grants) FROM stdin;
\.

COPY perdure.cost_holds (run, tenant, "position", epoch, dollars, until) FROM stdin;
\.

COPY perdure.debts (run, tenant, effect, owed_at, looked) FROM stdin;
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	old-shop	8	2026-12-31 03:39:40.144038+00	14
\.

COPY perdure.deliveries (id, tenant, webhook, event, run, seq, attempts, due_at, last_error) FROM stdin;
\.

COPY perdure.drafts (run, tenant, step, turn, attempt, number, kind, body, at) FROM stdin;
\.

COPY perdure.erasure_exemptions (relation, scope) FROM stdin;
tenants	run
runs	run
ledger	run
partitions	run
partition_versions	run
erasures	run
erasure_tasks	run
tenants	tenant
runs	tenant
ledger	tenant
partitions	tenant
partition_versions	tenant
erasures	tenant
erasure_tasks	tenant
memories	run
memory_uses	run
resident_tasks	run
spending	run
leftovers	tenant
\.

COPY perdure.erasure_tasks (erasure, tenant, kind, name, host, found, since) FROM stdin;
\.

COPY perdure.erasures (number, tenant, run, begun_at, touched_at, finished_at, cause, runs, memories, rows, histories, vms, snapshot_bytes) FROM stdin;
\.

COPY perdure.file_holders (run, tenant, sha256) FROM stdin;
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	4509c7a27da32e56eb62f4e8ec728021a00a839d01e064500a2db5be794e3c4a
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	4509c7a27da32e56eb62f4e8ec728021a00a839d01e064500a2db5be794e3c4a
\.

COPY perdure.files (tenant, sha256, body, wanted_until) FROM stdin;
old-shop	4509c7a27da32e56eb62f4e8ec728021a00a839d01e064500a2db5be794e3c4a	paid 120000	\N
\.

COPY perdure.gaps (tenant, run_id, kind, known_until, run) FROM stdin;
\.

COPY perdure.grants (relation, privileges) FROM stdin;
tenants	INSERT
pipelines	INSERT, UPDATE
runs	INSERT (tenant, id, pipeline, task_queue, key), UPDATE (asleep)
payloads	INSERT
vms	INSERT, UPDATE
api_tokens	INSERT, DELETE
console_sessions	INSERT, DELETE
webhooks	INSERT, DELETE
deliveries	UPDATE (attempts, due_at, last_error), DELETE
tenant_limits	INSERT, UPDATE
secrets	INSERT, UPDATE, DELETE
queued_runs	INSERT, UPDATE, DELETE
request_turns	INSERT, DELETE
vm_claims	INSERT, UPDATE, DELETE
erasures	UPDATE (touched_at, cause, memories)
erasure_tasks	INSERT, UPDATE (found)
memories	INSERT, UPDATE (status, successor, embedded, spared)
memory_terms	INSERT, DELETE
memory_sources	INSERT
memory_changes	INSERT
memory_embeddings	INSERT, UPDATE
residents	INSERT, UPDATE
resident_tasks	INSERT, UPDATE
resident_triggers	INSERT, UPDATE, DELETE
oauth_values	INSERT, UPDATE, DELETE
debts	UPDATE (looked)
tries	INSERT, UPDATE, DELETE
files	INSERT, UPDATE (wanted_until), DELETE
file_holders	INSERT
drafts	INSERT, DELETE
cost_holds	INSERT, DELETE
starters	INSERT, UPDATE (run)
search_terms	INSERT
looks	INSERT, UPDATE, DELETE
look_messages	INSERT, DELETE
labels	INSERT
schedules	INSERT, UPDATE, DELETE
leftovers	UPDATE (due_at)
processes	INSERT, UPDATE, DELETE
master_keys	INSERT, UPDATE (is_current)
tenant_salts	INSERT, UPDATE (salt, key_id, sealed)
restores	INSERT, UPDATE (finished_at)
gaps	INSERT
used_ids	INSERT
\.

COPY perdure.labels (run, tenant, number, name, value) FROM stdin;
4d9eaa70-8193-442b-b3da-b0a6482db071	old-shop	6	bank	first
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	old-shop	7	bank	first
\.

COPY perdure.ledger (run, seq, at, epoch, tenant, kind, "position", step, agent, topic, facts, payload) FROM stdin;
72a036dc-e3fb-40e4-b528-ee55b20597ee	1	2026-12-31 03:39:36.340107+00	0	old-shop	created	!run	\N	\N	\N	{"pipeline": "purchase", "task_queue": "released"}	\\244\\342C\\037\\332\\234\\261\\352\\220$!\\212\\220\\024\\326\\325
72a036dc-e3fb-40e4-b528-ee55b20597ee	2	2026-12-31 03:39:36.464481+00	0	old-shop	started	!run	\N	\N	\N	{"chain": "01a2ca2e-8625-7b90-9aff-feb2bed2e2e9", "owners": {"input": "input", "order": "order", "payment": "payment", "receipt": "receipt"}, "policy": "1", "version": "1"}	\\366n0\\315\\001\\375\\377\\255JV\\027\\330mi\\375\\266
72a036dc-e3fb-40e4-b528-ee55b20597ee	3	2026-12-31 03:39:36.464481+00	0	old-shop	write	!input	input	\N	\N	{"prior": null, "reads": {}, "policy": "1", "version": 1, "partition": "input", "input_hash": "c5427488d6c2a201c70dd43a4cc05e20", "agent_version": "1"}	\\244\\342C\\037\\332\\234\\261\\352\\220$!\\212\\220\\024\\326\\325
72a036dc-e3fb-40e4-b528-ee55b20597ee	4	2026-12-31 03:39:36.540568+00	0	old-shop	rebuild	order:0	order	order	agent	{"rate": 3.0, "room": 286697, "model": "scripted", "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	5	2026-12-31 03:39:36.540568+00	0	old-shop	setup	order:0	order	order	\N	{}	"\\021y"\\011:\\361\\010)u\\010L\\313\\306\\376\\343
72a036dc-e3fb-40e4-b528-ee55b20597ee	6	2026-12-31 03:39:36.540568+00	0	old-shop	intent	order:0	order	order	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 223, "scheduled": 1798688376.499}	\\007k;\\207\\323\\324\\036\\245\\372\\336\\212\\252\\304v\\361\\035
72a036dc-e3fb-40e4-b528-ee55b20597ee	7	2026-12-31 03:39:36.746059+00	0	old-shop	completion	order:0	order	order	\N	{"model": "scripted", "tokens": 189, "prompt_tokens": 167}	F\\3538\\360\\326sY\\346p(\\306\\030@Ql\\270
72a036dc-e3fb-40e4-b528-ee55b20597ee	8	2026-12-31 03:39:36.798927+00	0	old-shop	intent	order:0.0	order	order	\N	{"tool": "price", "effect": "read", "scheduled": 1798688376.788}	\\3208\\311\\233F\\004\\020\\222\\336\\031[\\213\\323J\\211\\353
72a036dc-e3fb-40e4-b528-ee55b20597ee	9	2026-12-31 03:39:36.803456+00	0	old-shop	completion	order:0.0	order	order	read	{"tool": "price", "intent": 8, "attempt": 8, "outcome": "ok"}	\\022\\0179\\016\\024\\340'\\203\\036U\\377\\252\\332 \\271\\250
72a036dc-e3fb-40e4-b528-ee55b20597ee	10	2026-12-31 03:39:36.846833+00	0	old-shop	intent	order:1	order	order	\N	{"add": [7, 9], "base": 0, "turn": 1, "upto": 0, "footprint": 238, "scheduled": 1798688376.831}	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	11	2026-12-31 03:39:36.861186+00	0	old-shop	completion	order:1	order	order	\N	{"model": "scripted", "tokens": 239, "prompt_tokens": 225}	\\240Y\\360\\370\\022|\\216\\337AP\\350X\\257\\215\\324:
72a036dc-e3fb-40e4-b528-ee55b20597ee	12	2026-12-31 03:39:36.872276+00	0	old-shop	write	order:1	order	order	done	{"prior": null, "reads": {"input": 3}, "policy": "1", "version": 1, "footprint": 238, "partition": "order", "input_hash": "b9c4b6439536a609903aa1e4b90ba600", "agent_version": "1"}	\\025Br0!\\014\\376H\\266\\011\\024g\\005,c\\343
72a036dc-e3fb-40e4-b528-ee55b20597ee	13	2026-12-31 03:39:36.927091+00	0	old-shop	verdict	affordable	affordable	\N	verdict	{"passed": true, "policy": "1"}	\\265D]\\357\\222sj\\341\\351\\245\\225v#\\313\\327\\267
72a036dc-e3fb-40e4-b528-ee55b20597ee	14	2026-12-31 03:39:36.929159+00	0	old-shop	done	affordable	affordable	\N	done	{}	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	15	2026-12-31 03:39:36.963458+00	0	old-shop	rebuild	payment:0	payment	payment	agent	{"rate": 3.0, "room": 286829, "model": "scripted", "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	16	2026-12-31 03:39:36.963458+00	0	old-shop	setup	payment:0	payment	payment	\N	{}	\\254\\314[\\214\\252\\312\\0340o\\0113\\001)\\204\\377\\235
72a036dc-e3fb-40e4-b528-ee55b20597ee	17	2026-12-31 03:39:36.963458+00	0	old-shop	intent	payment:0	payment	payment	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 179, "scheduled": 1798688376.949}	\\361\\262\\015[\\246I\\264\\363\\365\\266x\\213 D8\\033
72a036dc-e3fb-40e4-b528-ee55b20597ee	18	2026-12-31 03:39:36.970867+00	0	old-shop	completion	payment:0	payment	payment	\N	{"model": "scripted", "tokens": 155, "prompt_tokens": 134}	\\032t'\\246\\352\\202\\303Ek\\367\\012\\301\\346\\016\\356\\361
72a036dc-e3fb-40e4-b528-ee55b20597ee	19	2026-12-31 03:39:37.035021+00	0	old-shop	request	payment:0.0	payment	payment	\N	{"kind": "approval", "tool": "pay", "policy": "1", "request": "req_2de7eb048f80f1b5"}	\\035\\000&\\307\\364=\\012T\\377\\237C\\002\\273\\037\\004\\321
72a036dc-e3fb-40e4-b528-ee55b20597ee	20	2026-12-31 03:39:37.183128+00	0	old-shop	decision	payment:0.0	payment	payment	\N	{"signal": "014852dd0da1e307776a83ff3a3aed93", "status": "approved", "request": "req_2de7eb048f80f1b5"}	\\334\\316\\260K\\347J\\267N\\247V\\276\\255&9\\223I
72a036dc-e3fb-40e4-b528-ee55b20597ee	21	2026-12-31 03:39:37.234807+00	0	old-shop	observation	payment:0.0	payment	payment	read	{"tool": "price", "intent": 8, "outcome": "ok"}	\\022\\0179\\016\\024\\340'\\203\\036U\\377\\252\\332 \\271\\250
72a036dc-e3fb-40e4-b528-ee55b20597ee	22	2026-12-31 03:39:37.234807+00	0	old-shop	used	payment:0.0	payment	payment	\N	{"request": "req_2de7eb048f80f1b5"}	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	23	2026-12-31 03:39:37.234807+00	0	old-shop	intent	payment:0.0	payment	payment	effect	{"key": "6482763d-c70d-53fc-ab2b-1f4974b268f2", "tool": "pay", "gated": true, "effect": "idempotent", "relatives": [], "scheduled": 1798688377.194}	\\023\\367\\206\\200:\\266\\370y\\204\\034FU\\372a\\260X
72a036dc-e3fb-40e4-b528-ee55b20597ee	24	2026-12-31 03:39:37.246729+00	0	old-shop	completion	payment:0.0	payment	payment	\N	{"tool": "pay", "intent": 23, "attempt": 23, "outcome": "ok"}	S@\\234\\250\\226\\\\A\\215\\210\\336m\\314\\306/X%
72a036dc-e3fb-40e4-b528-ee55b20597ee	25	2026-12-31 03:39:37.295709+00	0	old-shop	intent	payment:1	payment	payment	\N	{"add": [18, 24], "base": 0, "turn": 1, "upto": 0, "footprint": 205, "scheduled": 1798688377.281}	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	26	2026-12-31 03:39:37.311052+00	0	old-shop	completion	payment:1	payment	payment	\N	{"model": "scripted", "tokens": 198, "prompt_tokens": 192}	\\034Qw\\027\\025\\373\\324y)B\\223\\304'\\250+\\023
72a036dc-e3fb-40e4-b528-ee55b20597ee	27	2026-12-31 03:39:37.320937+00	0	old-shop	write	payment:1	payment	payment	done	{"prior": null, "reads": {"input": 3, "order": 12}, "policy": "1", "version": 1, "footprint": 205, "partition": "payment", "input_hash": "84b176f7a4109c686e1b4e5c1d47a011", "agent_version": "1"}	S@\\234\\250\\226\\\\A\\215\\210\\336m\\314\\306/X%
72a036dc-e3fb-40e4-b528-ee55b20597ee	28	2026-12-31 03:39:37.34869+00	0	old-shop	intent	receipt	receipt	\N	\N	{"key": "cdaecf80-41f6-50af-b058-884748a264de", "tool": "receipt", "effect": "pure", "scheduled": 1798688377.339}	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	29	2026-12-31 03:39:37.358069+00	0	old-shop	file	!file:cb4bcf4ca814ae4e75c4b38be0676c64	\N	\N	\N	{"bytes": 11}	T\\007)v\\254\\024\\260\\357\\312\\226%\\203\\354J\\332\\017
72a036dc-e3fb-40e4-b528-ee55b20597ee	30	2026-12-31 03:39:37.369674+00	0	old-shop	completion	receipt	receipt	\N	\N	{"tool": "receipt", "intent": 28, "attempt": 28, "outcome": "ok"}	w\\002E\\003\\345\\365\\005\\306\\326\\005fz\\243V\\024\\032
72a036dc-e3fb-40e4-b528-ee55b20597ee	31	2026-12-31 03:39:37.369674+00	0	old-shop	write	receipt	receipt	\N	done	{"prior": null, "reads": {"payment": 27}, "policy": "1", "version": 1, "partition": "receipt", "input_hash": "c6031a05d883090821b17cba95b1a310", "agent_version": "1"}	\\225S\\353\\355\\214r\\032\\241V\\345\\212\\272\\230\\323\\034\\016
72a036dc-e3fb-40e4-b528-ee55b20597ee	32	2026-12-31 03:39:37.401472+00	0	old-shop	ended	!run	\N	\N	\N	{"status": "completed"}	\\3032\\267\\026\\001<,\\313\\364m\\311\\315\\010\\360\\273\\226
2182f8fe-e962-4f57-bef3-1e0a75c725d3	1	2026-12-31 03:39:37.435313+00	0	old-shop	created	!run	\N	\N	\N	{"pipeline": "purchase", "task_queue": "released"}	\\005\\350\\023`\\3416\\014\\367l\\321\\025M\\020\\324M}
2182f8fe-e962-4f57-bef3-1e0a75c725d3	2	2026-12-31 03:39:37.476376+00	0	old-shop	started	!run	\N	\N	\N	{"chain": "01a2ca2e-8a66-7ab6-84ec-82ae78b33287", "owners": {"input": "input", "order": "order", "payment": "payment", "receipt": "receipt"}, "policy": "1", "version": "1"}	\\371\\313\\255\\3148\\306D\\274\\350\\251\\300\\363\\336G\\250\\364
2182f8fe-e962-4f57-bef3-1e0a75c725d3	3	2026-12-31 03:39:37.476376+00	0	old-shop	write	!input	input	\N	\N	{"prior": null, "reads": {}, "policy": "1", "version": 1, "partition": "input", "input_hash": "19f105cb430528726b9e496b1907228d", "agent_version": "1"}	\\005\\350\\023`\\3416\\014\\367l\\321\\025M\\020\\324M}
2182f8fe-e962-4f57-bef3-1e0a75c725d3	4	2026-12-31 03:39:37.509015+00	0	old-shop	rebuild	order:0	order	order	agent	{"rate": 3.0, "room": 286697, "model": "scripted", "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	5	2026-12-31 03:39:37.509015+00	0	old-shop	setup	order:0	order	order	\N	{}	\\214a\\013\\220\\3460*\\237\\220\\345dCq\\2520\\012
2182f8fe-e962-4f57-bef3-1e0a75c725d3	6	2026-12-31 03:39:37.509015+00	0	old-shop	intent	order:0	order	order	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 223, "scheduled": 1798688377.489}	\\343%ov\\375QU\\231\\013\\0174$\\272#.\\364
2182f8fe-e962-4f57-bef3-1e0a75c725d3	7	2026-12-31 03:39:37.520788+00	0	old-shop	completion	order:0	order	order	\N	{"model": "scripted", "tokens": 189, "prompt_tokens": 167}	\\030C\\013^V\\034Q\\303>F\\315\\251\\360\\242"\\250
2182f8fe-e962-4f57-bef3-1e0a75c725d3	8	2026-12-31 03:39:37.558779+00	0	old-shop	intent	order:0.0	order	order	\N	{"tool": "price", "effect": "read", "scheduled": 1798688377.551}	zK\\017\\214X\\265m\\270\\324\\033\\220m\\0331jb
2182f8fe-e962-4f57-bef3-1e0a75c725d3	9	2026-12-31 03:39:37.56515+00	0	old-shop	completion	order:0.0	order	order	read	{"tool": "price", "intent": 8, "attempt": 8, "outcome": "ok"}	\\021\\311\\250\\355S/u\\272q7\\273\\3332\\371\\234#
2182f8fe-e962-4f57-bef3-1e0a75c725d3	10	2026-12-31 03:39:37.60671+00	0	old-shop	intent	order:1	order	order	\N	{"add": [7, 9], "base": 0, "turn": 1, "upto": 0, "footprint": 238, "scheduled": 1798688377.592}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	11	2026-12-31 03:39:37.616917+00	0	old-shop	completion	order:1	order	order	\N	{"model": "scripted", "tokens": 239, "prompt_tokens": 225}	\\266\\337\\022;xBZ\\325\\224\\375z\\201\\366\\325q\\213
2182f8fe-e962-4f57-bef3-1e0a75c725d3	12	2026-12-31 03:39:37.621449+00	0	old-shop	write	order:1	order	order	done	{"prior": null, "reads": {"input": 3}, "policy": "1", "version": 1, "footprint": 238, "partition": "order", "input_hash": "827adcdd0e9172398eb584f57276b13c", "agent_version": "1"}	\\006\\206\\211|\\027Z\\237GX\\030\\360I\\371\\320\\367Y
2182f8fe-e962-4f57-bef3-1e0a75c725d3	13	2026-12-31 03:39:37.669145+00	0	old-shop	verdict	affordable	affordable	\N	verdict	{"passed": true, "policy": "1"}	hck^\\231\\013\\320\\313s\\021\\2424x\\002\\247\\015
2182f8fe-e962-4f57-bef3-1e0a75c725d3	14	2026-12-31 03:39:37.674304+00	0	old-shop	done	affordable	affordable	\N	done	{}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	15	2026-12-31 03:39:37.722517+00	0	old-shop	rebuild	payment:0	payment	payment	agent	{"rate": 3.0, "room": 286829, "model": "scripted", "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	16	2026-12-31 03:39:37.722517+00	0	old-shop	setup	payment:0	payment	payment	\N	{}	\\237\\316\\242rv\\317\\205~}\\371\\237+\\331 \\365\\013
2182f8fe-e962-4f57-bef3-1e0a75c725d3	17	2026-12-31 03:39:37.722517+00	0	old-shop	intent	payment:0	payment	payment	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 179, "scheduled": 1798688377.701}	t\\357\\016\\210\\310\\264`/\\356/\\327H?l\\022\\306
2182f8fe-e962-4f57-bef3-1e0a75c725d3	18	2026-12-31 03:39:37.731077+00	0	old-shop	completion	payment:0	payment	payment	\N	{"model": "scripted", "tokens": 155, "prompt_tokens": 134}	\\335X5\\014d\\331\\343p\\012-\\227\\274r\\227\\242\\210
2182f8fe-e962-4f57-bef3-1e0a75c725d3	19	2026-12-31 03:39:37.767732+00	0	old-shop	request	payment:0.0	payment	payment	\N	{"kind": "approval", "tool": "pay", "policy": "1", "request": "req_b05fba69af2d4649"}	Ay^\\230G\\227\\236\\245'\\355:G<\\217t\\204
2182f8fe-e962-4f57-bef3-1e0a75c725d3	20	2026-12-31 03:39:37.844372+00	0	old-shop	decision	payment:0.0	payment	payment	\N	{"signal": "bc99d57fbe9e7fd2b5969077db6e1576", "status": "approved", "request": "req_b05fba69af2d4649"}	R_\\334\\351i\\006q_?\\343!'\\360\\314\\251\\271
2182f8fe-e962-4f57-bef3-1e0a75c725d3	21	2026-12-31 03:39:37.904244+00	0	old-shop	observation	payment:0.0	payment	payment	read	{"tool": "price", "intent": 8, "outcome": "ok"}	\\021\\311\\250\\355S/u\\272q7\\273\\3332\\371\\234#
2182f8fe-e962-4f57-bef3-1e0a75c725d3	22	2026-12-31 03:39:37.904244+00	0	old-shop	used	payment:0.0	payment	payment	\N	{"request": "req_b05fba69af2d4649"}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	23	2026-12-31 03:39:37.904244+00	0	old-shop	intent	payment:0.0	payment	payment	effect	{"key": "58e0ef02-4fa2-5049-935c-0416b108bc47", "tool": "pay", "gated": true, "effect": "idempotent", "relatives": [], "scheduled": 1798688377.864}	z\\335\\206a\\312,\\364\\274\\304k;k\\321\\025UR
2182f8fe-e962-4f57-bef3-1e0a75c725d3	24	2026-12-31 03:39:37.914456+00	0	old-shop	completion	payment:0.0	payment	payment	\N	{"tool": "pay", "intent": 23, "attempt": 23, "outcome": "ok"}	/\\371\\001%m\\312'\\341\\221\\270\\240+\\217\\2050\\373
2182f8fe-e962-4f57-bef3-1e0a75c725d3	25	2026-12-31 03:39:37.950602+00	0	old-shop	intent	payment:1	payment	payment	\N	{"add": [18, 24], "base": 0, "turn": 1, "upto": 0, "footprint": 205, "scheduled": 1798688377.94}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	26	2026-12-31 03:39:37.964529+00	0	old-shop	completion	payment:1	payment	payment	\N	{"model": "scripted", "tokens": 198, "prompt_tokens": 192}	[\\260\\264\\215\\241\\275*\\232\\266\\337F\\270&<\\027\\326
2182f8fe-e962-4f57-bef3-1e0a75c725d3	27	2026-12-31 03:39:37.975772+00	0	old-shop	write	payment:1	payment	payment	done	{"prior": null, "reads": {"input": 3, "order": 12}, "policy": "1", "version": 1, "footprint": 205, "partition": "payment", "input_hash": "df02ef302e63bca7edefb81a10b6ec39", "agent_version": "1"}	/\\371\\001%m\\312'\\341\\221\\270\\240+\\217\\2050\\373
2182f8fe-e962-4f57-bef3-1e0a75c725d3	28	2026-12-31 03:39:38.005067+00	0	old-shop	intent	receipt	receipt	\N	\N	{"key": "7bc5ce5a-ac48-58df-ba6b-73c05606f216", "tool": "receipt", "effect": "pure", "scheduled": 1798688377.997}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	29	2026-12-31 03:39:38.020442+00	0	old-shop	file	!file:b347595a0cb46b4b7b714db6bf28690e	\N	\N	\N	{"bytes": 11}	\\302g"Z4{D\\350#\\033\\265\\211\\332\\237_\\361
2182f8fe-e962-4f57-bef3-1e0a75c725d3	30	2026-12-31 03:39:38.03028+00	0	old-shop	completion	receipt	receipt	\N	\N	{"tool": "receipt", "intent": 28, "attempt": 28, "outcome": "ok"}	\\215:H{\\223<\\341\\234\\364'\\260\\036\\353\\301X\\300
2182f8fe-e962-4f57-bef3-1e0a75c725d3	31	2026-12-31 03:39:38.03028+00	0	old-shop	write	receipt	receipt	\N	done	{"prior": null, "reads": {"payment": 27}, "policy": "1", "version": 1, "partition": "receipt", "input_hash": "37e820a0f3f4c39cd4c3f4688383ef1c", "agent_version": "1"}	\\037\\363\\020\\245KV\\260\\266\\005/[\\313\\234L#O
2182f8fe-e962-4f57-bef3-1e0a75c725d3	32	2026-12-31 03:39:38.077186+00	0	old-shop	ended	!run	\N	\N	\N	{"status": "completed"}	\\375\\323\\206\\301\\243\\371d\\360\\352\\327\\353\\352\\302\\377@)
2182f8fe-e962-4f57-bef3-1e0a75c725d3	33	2026-12-31 03:39:38.135+00	0	old-shop	rollback	!run	\N	\N	notice	{"to": 14, "undo": false, "undone": "{[15,29),[30,32)}"}	\\343C\\256g\\344\\010W}x\\350\\371\\021a\\335\\213\\271
2182f8fe-e962-4f57-bef3-1e0a75c725d3	34	2026-12-31 03:39:38.274644+00	1	old-shop	attached	!run	\N	\N	\N	{"chain": "15f0971f-8f9e-43b9-81f0-d0f729c3bdad"}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	35	2026-12-31 03:39:38.38733+00	1	old-shop	kept	payment:0	payment	payment	kept	{"keys": ["58e0ef02-4fa2-5049-935c-0416b108bc47"]}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	36	2026-12-31 03:39:38.38733+00	1	old-shop	rebuild	payment:0	payment	payment	agent	{"rate": 3.0, "room": 286776, "model": "scripted", "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	37	2026-12-31 03:39:38.38733+00	1	old-shop	setup	payment:0	payment	payment	\N	{}	\\237\\316\\242rv\\317\\205~}\\371\\237+\\331 \\365\\013
2182f8fe-e962-4f57-bef3-1e0a75c725d3	38	2026-12-31 03:39:38.38733+00	1	old-shop	intent	payment:0	payment	payment	\N	{"base": 0, "turn": 0, "upto": 33, "footprint": 227, "scheduled": 1798688378.328}	\\224\\333\\214}$\\023\\251\\334>NH\\352\\265\\270\\370G
2182f8fe-e962-4f57-bef3-1e0a75c725d3	39	2026-12-31 03:39:38.395632+00	1	old-shop	completion	payment:0	payment	payment	\N	{"model": "scripted", "tokens": 191, "prompt_tokens": 170}	\\335X5\\014d\\331\\343p\\012-\\227\\274r\\227\\242\\210
2182f8fe-e962-4f57-bef3-1e0a75c725d3	40	2026-12-31 03:39:38.483328+00	1	old-shop	request	payment:0.0	payment	payment	\N	{"kind": "approval", "tool": "pay", "policy": "1", "repeats": 23, "request": "req_fb1275324bb3dd29"}	\\013l\\375\\376\\355\\015AN\\034^\\222I\\227_0H
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	1	2026-12-31 03:39:38.58927+00	0	old-shop	created	!run	\N	\N	\N	{"pipeline": "purchase", "task_queue": "released"}	\\314EP5\\213\\226E\\205\\003b\\331\\366\\331\\322\\024{
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	2	2026-12-31 03:39:38.626743+00	0	old-shop	started	!run	\N	\N	\N	{"chain": "01a2ca2e-8ee5-7129-b38d-cd8c9ad9fc9c", "owners": {"input": "input", "order": "order", "payment": "payment", "receipt": "receipt"}, "policy": "1", "version": "1"}	\\372\\227\\265\\255T\\360\\326\\2559\\332\\2112\\270S\\020;
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	3	2026-12-31 03:39:38.626743+00	0	old-shop	write	!input	input	\N	\N	{"prior": null, "reads": {}, "policy": "1", "version": 1, "partition": "input", "input_hash": "17984fceb5c704c6e63ed9340a50b7b1", "agent_version": "1"}	\\314EP5\\213\\226E\\205\\003b\\331\\366\\331\\322\\024{
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	4	2026-12-31 03:39:38.668243+00	0	old-shop	rebuild	order:0	order	order	agent	{"rate": 3.0, "room": 286723, "model": "scripted", "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	5	2026-12-31 03:39:38.668243+00	0	old-shop	setup	order:0	order	order	\N	{}	\\343J\\255\\253\\012\\221\\357\\010\\234\\310\\237\\225\\2364m\\340
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	6	2026-12-31 03:39:38.668243+00	0	old-shop	intent	order:0	order	order	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 214, "scheduled": 1798688378.647}	\\010\\317\\352\\026Q\\204&\\343<(\\0001\\000A\\203\\277
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	7	2026-12-31 03:39:38.681071+00	0	old-shop	completion	order:0	order	order	\N	{"model": "scripted", "tokens": 182, "prompt_tokens": 160}	\\373\\012\\356p]\\035mp\\353\\207\\026\\235\\350\\007\\255`
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	8	2026-12-31 03:39:38.708616+00	0	old-shop	intent	order:0.0	order	order	\N	{"tool": "price", "effect": "read", "scheduled": 1798688378.701}	\\331\\336\\\\\\302G\\017\\022\\374\\255\\364\\316V\\212\\005K\\002
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	9	2026-12-31 03:39:38.711662+00	0	old-shop	completion	order:0.0	order	order	read	{"tool": "price", "intent": 8, "attempt": 8, "outcome": "ok"}	\\351\\004\\015\\311\\177'\\272^Ms!\\360~"\\022a
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	10	2026-12-31 03:39:38.743025+00	0	old-shop	intent	order:1	order	order	\N	{"add": [7, 9], "base": 0, "turn": 1, "upto": 0, "footprint": 231, "scheduled": 1798688378.735}	\N
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	11	2026-12-31 03:39:38.752709+00	0	old-shop	completion	order:1	order	order	\N	{"model": "scripted", "tokens": 233, "prompt_tokens": 219}	\\033\\013Jg\\320\\301\\004f\\303\\3539ux3\\230\\366
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	12	2026-12-31 03:39:38.759987+00	0	old-shop	write	order:1	order	order	done	{"prior": null, "reads": {"input": 3}, "policy": "1", "version": 1, "footprint": 231, "partition": "order", "input_hash": "05425802435c2387c1a523765545101d", "agent_version": "1"}	\\251]\\260*n"\\221\\335C\\216\\206\\360\\262w#\\343
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	13	2026-12-31 03:39:38.803132+00	0	old-shop	verdict	affordable	affordable	\N	verdict	{"passed": true, "policy": "1"}	'\\005v\\325\\372o\\346\\247p%nNZA8\\325
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	14	2026-12-31 03:39:38.804449+00	0	old-shop	done	affordable	affordable	\N	done	{}	\N
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	15	2026-12-31 03:39:38.847258+00	0	old-shop	rebuild	payment:0	payment	payment	agent	{"rate": 3.0, "room": 286855, "model": "scripted", "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	16	2026-12-31 03:39:38.847258+00	0	old-shop	setup	payment:0	payment	payment	\N	{}	)\\355\\264|\\315x3vB>\\313\\032\\000\\207 \\207
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	17	2026-12-31 03:39:38.847258+00	0	old-shop	intent	payment:0	payment	payment	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 170, "scheduled": 1798688378.825}	\\216\\331\\237?\\223x2WV=\\2546\\260\\365\\025G
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	18	2026-12-31 03:39:38.860679+00	0	old-shop	completion	payment:0	payment	payment	\N	{"model": "scripted", "tokens": 148, "prompt_tokens": 127}	\\343D\\2260\\372\\220\\300\\026\\213\\323G\\352,\\356\\011\\306
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	19	2026-12-31 03:39:38.895044+00	0	old-shop	request	payment:0.0	payment	payment	\N	{"kind": "approval", "tool": "pay", "policy": "1", "request": "req_b15edff92828bfe6"}	\\3631a\\025\\336+-!\\331<\\007r\\273\\305\\266\\255
9d4a2d8d-20b9-4fc1-a51f-282cacb5db1c	1	2026-12-31 03:39:38.961432+00	0	old-shop	created	!run	\N	\N	\N	{"pipeline": "post", "task_queue": "released"}	*\\010\\263QK\\347<\\016\\202#\\037\\333<\\015\\244\\352
9d4a2d8d-20b9-4fc1-a51f-282cacb5db1c	2	2026-12-31 03:39:39.00442+00	0	old-shop	started	!run	\N	\N	\N	{"chain": "01a2ca2e-9059-72a4-908b-9534d4cd5184", "owners": {"input": "input", "letter": "letter"}, "policy": "1", "version": "1"}	_9\\330\\273\\302\\025 \\257D\\020.\\211[lb\\036
9d4a2d8d-20b9-4fc1-a51f-282cacb5db1c	3	2026-12-31 03:39:39.00442+00	0	old-shop	write	!input	input	\N	\N	{"prior": null, "reads": {}, "policy": "1", "version": 1, "partition": "input", "input_hash": "8fa5ac0e6e53931920111dd51aa7b350", "agent_version": "1"}	*\\010\\263QK\\347<\\016\\202#\\037\\333<\\015\\244\\352
9d4a2d8d-20b9-4fc1-a51f-282cacb5db1c	4	2026-12-31 03:39:39.028847+00	0	old-shop	intent	letter	letter	\N	effect	{"key": "d8be36c3-bac9-5178-9e1a-7004af2422ea", "tool": "letter", "effect": "once", "scheduled": 1798688379.017}	i\\305\\246\\277YK"\\376\\274\\341\\004bq\\260\\323N
9d4a2d8d-20b9-4fc1-a51f-282cacb5db1c	5	2026-12-31 03:39:39.039508+00	0	old-shop	error	letter	letter	\N	\N	{"tool": "letter", "intent": 4, "attempt": 4, "outcome": "error"}	\\014o\\234Q"\\352{h@\\000\\345V\\3363\\345\\222
9d4a2d8d-20b9-4fc1-a51f-282cacb5db1c	6	2026-12-31 03:39:39.044405+00	0	old-shop	doubt	letter	letter	\N	\N	{"intent": 4}	\\014o\\234Q"\\352{h@\\000\\345V\\3363\\345\\222
9d4a2d8d-20b9-4fc1-a51f-282cacb5db1c	7	2026-12-31 03:39:39.046813+00	0	old-shop	request	letter	letter	\N	\N	{"kind": "in_doubt", "tool": "letter", "intent": 4, "request": "req_730cb0dfdf5555c7"}	d\\252\\202\\027@\\274\\232J\\014^\\260\\327P\\224\\357\\017
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	1	2026-12-31 03:39:39.154771+00	0	old-shop	created	!run	\N	\N	\N	{"pipeline": "assist", "task_queue": "released"}	\\331\\204\\372\\254\\304S\\254\\224A<\\332\\000\\017\\005\\253\\356
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	2	2026-12-31 03:39:39.23692+00	0	old-shop	started	!run	\N	\N	\N	{"chain": "01a2ca2e-912e-7463-823a-0420ff091e7a", "owners": {"aide": "aide", "input": "input"}, "policy": "1", "version": "1"}	H\\245\\227A6#R\\253\\024,\\264\\015\\337<\\326s
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	3	2026-12-31 03:39:39.23692+00	0	old-shop	write	!input	input	\N	\N	{"prior": null, "reads": {}, "policy": "1", "version": 1, "partition": "input", "input_hash": "1c156e1115db5c0d4019ecb41e21cf35", "agent_version": "1"}	\\344\\265\\215\\035=9\\011\\356\\310\\306\\364T\\314\\324\\314\\267
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	4	2026-12-31 03:39:39.315101+00	0	old-shop	rebuild	aide:0	aide	aide	agent	{"rate": 3.0, "room": 284721, "model": "scripted", "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	5	2026-12-31 03:39:39.315101+00	0	old-shop	setup	aide:0	aide	aide	\N	{}	\\321T\\032\\026$\\363\\352\\361wH\\376\\024\\217\\\\L\\010
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	6	2026-12-31 03:39:39.315101+00	0	old-shop	intent	aide:0	aide	aide	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 871, "scheduled": 1798688379.254}	T=\\303\\342\\212&\\3134\\377\\247\\324g]\\022(\\272
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	7	2026-12-31 03:39:39.327429+00	0	old-shop	completion	aide:0	aide	aide	\N	{"model": "scripted", "tokens": 753, "prompt_tokens": 691}	\\237\\2323L\\307\\344\\201\\222\\014t#[\\300\\034\\3641
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	8	2026-12-31 03:39:39.395915+00	0	old-shop	remembered	aide:0.1	aide	aide	\N	{"memory": "m_44d496bcf21006", "verdict": "written"}	\N
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	9	2026-12-31 03:39:39.395915+00	0	old-shop	completion	aide:0.1	aide	aide	\N	{"tool": "remind", "outcome": "ok"}	#\\351\\372X\\330\\357\\345\\023>iR\\332i\\305\\2420
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	10	2026-12-31 03:39:39.483482+00	0	old-shop	remembered	aide:0.0	aide	aide	\N	{"memory": "m_30b436943a8829", "verdict": "written", "authority": "agent"}	\N
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	11	2026-12-31 03:39:39.483482+00	0	old-shop	completion	aide:0.0	aide	aide	\N	{"tool": "remember", "outcome": "ok"}	\\241>\\214d2\\021\\371\\230\\230\\357\\246\\024\\0017\\241`
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	12	2026-12-31 03:39:39.527379+00	0	old-shop	intent	aide:1	aide	aide	\N	{"add": [7, 11, 9], "base": 0, "turn": 1, "upto": 0, "footprint": 870, "scheduled": 1798688379.517}	\N
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	13	2026-12-31 03:39:39.534651+00	0	old-shop	completion	aide:1	aide	aide	\N	{"model": "scripted", "tokens": 840, "prompt_tokens": 835}	2\\037\\274*\\000\\021Fe\\271\\021n\\376\\007\\026KY
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	14	2026-12-31 03:39:39.548626+00	0	old-shop	write	aide:1	aide	aide	done	{"prior": null, "reads": {"input": 3}, "policy": "1", "version": 1, "footprint": 870, "partition": "aide", "input_hash": "89944c9084453cd07a8fdf8c58a100fc", "agent_version": "1"}	\\334M\\254kK\\212\\\\\\363\\211\\012\\211h=,\\363\\366
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	15	2026-12-31 03:39:39.584632+00	0	old-shop	ended	!run	\N	\N	\N	{"status": "completed"}	\\221\\020`\\335\\207\\206b\\214\\307\\254\\334\\206}1\\337I
4d9eaa70-8193-442b-b3da-b0a6482db071	2	2026-12-31 03:39:39.716453+00	0	old-shop	started	!run	\N	\N	\N	{"chain": "01a2ca2e-932f-7ef1-82da-a3e6120612b4", "owners": {"input": "input", "deposit": "deposit"}, "policy": "1", "version": "1"}	\\351Yu\\377\\347c\\271\\324\\024\\340\\2254\\3442?\\375
4d9eaa70-8193-442b-b3da-b0a6482db071	3	2026-12-31 03:39:39.716453+00	0	old-shop	write	!input	input	\N	\N	{"prior": null, "reads": {}, "policy": "1", "version": 1, "partition": "input", "input_hash": "24d658f1ce5281c702e95a6ecb55807b", "agent_version": "1"}	\\237=Tx\\001\\323;^g,\\230`%\\022\\242\\373
4d9eaa70-8193-442b-b3da-b0a6482db071	4	2026-12-31 03:39:39.75436+00	0	old-shop	request	deposit	deposit	\N	\N	{"kind": "approval", "tool": "deposit", "policy": "1", "quorum": 2, "request": "req_100e812d38ac0887"}	-\\333\\003i\\211\\010\\265\\307Jd\\030\\256}\\264\\003\\227
4d9eaa70-8193-442b-b3da-b0a6482db071	5	2026-12-31 03:39:39.855604+00	0	old-shop	vote	deposit	deposit	\N	\N	{"voter": "9f2055cce2d3bd8c85d8a3c48042b706", "signal": "403c36954525c883597d50a67f1d6cdd", "request": "req_100e812d38ac0887"}	\\335\\214EC\\220\\204\\204\\307Pt{\\265\\251\\313w\\241
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	2	2026-12-31 03:39:39.895657+00	0	old-shop	started	!run	\N	\N	\N	{"chain": "01a2ca2e-93e3-7f41-961e-55f8afc81e99", "owners": {"input": "input", "deposit": "deposit"}, "policy": "1", "version": "1"}	\\361\\002\\276c\\002\\355\\217\\016\\363\\214\\341(\\335\\032oS
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	3	2026-12-31 03:39:39.895657+00	0	old-shop	write	!input	input	\N	\N	{"prior": null, "reads": {}, "policy": "1", "version": 1, "partition": "input", "input_hash": "02bffc5be788217b430acf97dacf0fbe", "agent_version": "1"}	\\314I\\263Ld\\277\\262\\026<?\\323\\313\\004R\\271\\250
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	4	2026-12-31 03:39:39.916326+00	0	old-shop	request	deposit	deposit	\N	\N	{"kind": "approval", "tool": "deposit", "policy": "1", "quorum": 2, "request": "req_abc88d2662e4946c"}	PG%/\\023\\274\\010\\252\\342_\\310\\361,\\012\\365\\031
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	5	2026-12-31 03:39:40.025436+00	0	old-shop	vote	deposit	deposit	\N	\N	{"voter": "82a59617e452484b8a4764d17b053418", "signal": "01e60be8f416488f7deed29a6ac24fd1", "request": "req_abc88d2662e4946c"}	<\\016\\271\\213\\347(\\254p\\255\\314g\\015\\262\\224\\322\\331
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	6	2026-12-31 03:39:40.055386+00	0	old-shop	decision	deposit	deposit	\N	\N	{"voter": "4114091beda80659c64c565d180a765e", "signal": "24b6c821e534dddf8c0a2d7453c7081d", "status": "approved", "request": "req_abc88d2662e4946c"}	\\243\\351\\217"\\375W\\277\\322\\304",\\325\\005DG\\326
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	7	2026-12-31 03:39:40.086889+00	0	old-shop	used	deposit	deposit	\N	\N	{"request": "req_abc88d2662e4946c"}	\N
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	8	2026-12-31 03:39:40.086889+00	0	old-shop	intent	deposit	deposit	\N	effect	{"key": "5cb7f20a-7273-55cf-b66a-969817927f5f", "tool": "deposit", "gated": true, "effect": "once", "relatives": [], "scheduled": 1798688380.067}	\\245\\257\\315\\240*\\334G\\331\\343\\226j\\243\\035\\212\\203\\307
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	9	2026-12-31 03:39:40.092101+00	0	old-shop	completion	deposit	deposit	\N	\N	{"tool": "deposit", "intent": 8, "attempt": 8, "outcome": "ok"}	G\\357\\231$\\233\\304\\252J\\205\\203E\\302V\\265\\027I
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	10	2026-12-31 03:39:40.092101+00	0	old-shop	write	deposit	deposit	\N	done	{"prior": null, "reads": {}, "policy": "1", "version": 1, "partition": "deposit", "input_hash": "02bffc5be788217b430acf97dacf0fbe", "agent_version": "1"}	\\335\\377q{9\\334\\353\\372\\010$u#\\006\\002\\320\\221
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	11	2026-12-31 03:39:40.121687+00	0	old-shop	ended	!run	\N	\N	\N	{"status": "completed"}	\\343N5\\251'[\\\\d{\\213=\\022\\214\\363}\\325
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	14	2026-12-31 03:39:40.186777+00	0	old-shop	attached	!run	\N	\N	\N	{"chain": "02eefda9-383a-43d3-b950-4a88e776b16a"}	\N
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	15	2026-12-31 03:39:40.259072+00	0	old-shop	intent	!undo:8	deposit	\N	effect	{"key": "0ddd77f9-78ec-51d0-aa4f-ff8bbc66c4e8", "tool": "undo deposit", "effect": "once", "scheduled": 1798688380.229}	\\245\\257\\315\\240*\\334G\\331\\343\\226j\\243\\035\\212\\203\\307
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	16	2026-12-31 03:39:40.262581+00	0	old-shop	completion	!undo:8	deposit	\N	\N	{"tool": "undo deposit", "intent": 15, "attempt": 15, "outcome": "refused"}	\\003\\177\\357jC\\014\\010\\364Q?\\023\\377z]\\005\\034
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	17	2026-12-31 03:39:40.269636+00	0	old-shop	request	!undo:8	deposit	\N	\N	{"kind": "undo_failed", "tool": "undo deposit", "intent": 15, "request": "req_810ce507dd6faef3"}	\\252\\337g#!\\377\\232R\\365\\250)-\\220\\262#"
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	18	2026-12-31 03:39:40.35061+00	0	old-shop	ended	!run	\N	\N	\N	{"status": "cancelled"}	\\321\\223\\334L\\023\\346C\\236\\350\\037?\\353CI\\224&
4d9eaa70-8193-442b-b3da-b0a6482db071	1	2026-12-31 03:39:39.685588+00	0	old-shop	created	!run	\N	\N	\N	{"pipeline": "deposits", "task_queue": "released"}	\\237=Tx\\001\\323;^g,\\230`%\\022\\242\\373
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	1	2026-12-31 03:39:39.870132+00	0	old-shop	created	!run	\N	\N	\N	{"pipeline": "deposits", "task_queue": "released"}	\\314I\\263Ld\\277\\262\\026<?\\323\\313\\004R\\271\\250
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	12	2026-12-31 03:39:40.140592+00	0	old-shop	cancel	!run	\N	\N	\N	{"undo": true, "debts": true}	\\264\\201\\276X\\305\\340%[Z[\\350\\351\\023$\\377\\262
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	13	2026-12-31 03:39:40.144038+00	0	old-shop	owed	!debt:8	deposit	\N	\N	{"effect": 8}	\N
\.

COPY perdure.leftovers (tenant, kind, name, host, since, due_at) FROM stdin;
\.

COPY perdure.look_messages (look, tenant, receiver, number, sealed) FROM stdin;
\.

COPY perdure.looks (id, run, tenant, seq, preferred, host, passed, problem, client_key, host_key, created_at, client_until, host_until) FROM stdin;
\.

COPY perdure.master_keys (id, is_current) FROM stdin;
ca9072f466f08053	f
\.

COPY perdure.memories (id, tenant, number, scope, tier, authority, status, subject, body, terms, clues, run, author, watches, valid_from, valid_until, at, successor, embedded, spared) FROM stdin;
m_44d496bcf21006	old-shop	1	/aide	commitment	agent	active	on the event tea_is_low	"Order more tea."	{event,low,order,tea}	{tea,order}	80581c99-d8d1-4eb1-a887-f2a48f4e79d6	aide	{}	2026-12-31 03:39:39.387693+00	\N	2026-12-31 03:39:39.387693+00	\N		f
m_30b436943a8829	old-shop	2	/aide	semantic	agent	active	drink	"The user drinks green tea."	{drink,green,tea,user}	{drink,tea,user,green}	80581c99-d8d1-4eb1-a887-f2a48f4e79d6	aide	{"code/released/assist/policy": "1"}	2026-12-31 03:39:39.461919+00	\N	2026-12-31 03:39:39.461919+00	\N		f
m_4c6d793d585b81	old-shop	3	/aide	episodic	agent	active	\N	"Message: I drink green tea. | Answer: Noted."	{answer,drink,green,messag,note,tea}	{drink,tea,green}	80581c99-d8d1-4eb1-a887-f2a48f4e79d6	aide	{}	2026-12-31 03:39:39.622719+00	\N	2026-12-31 03:39:39.622719+00	\N		f
\.

COPY perdure.memory_changes (tenant, memory, number, at, status, author, why) FROM stdin;
old-shop	m_44d496bcf21006	1	2026-12-31 03:39:39.387693+00	active	aide	written
old-shop	m_30b436943a8829	2	2026-12-31 03:39:39.461919+00	active	aide	written
old-shop	m_4c6d793d585b81	3	2026-12-31 03:39:39.622719+00	active	aide	written
\.

COPY perdure.memory_embeddings (tenant, memory, scope, model, dimensions, embedding) FROM stdin;
\.

COPY perdure.memory_sources (tenant, memory, source) FROM stdin;
old-shop	m_4c6d793d585b81	m_44d496bcf21006
old-shop	m_4c6d793d585b81	m_30b436943a8829
\.

COPY perdure.memory_terms (tenant, scope, term, number) FROM stdin;
old-shop	/aide	event	1
old-shop	/aide	low	1
old-shop	/aide	order	1
old-shop	/aide	tea	1
old-shop	/aide	drink	2
old-shop	/aide	green	2
old-shop	/aide	tea	2
old-shop	/aide	user	2
old-shop	/aide	answer	3
old-shop	/aide	drink	3
old-shop	/aide	green	3
old-shop	/aide	messag	3
old-shop	/aide	note	3
old-shop	/aide	tea	3
\.

COPY perdure.memory_uses (tenant, memory, run, seq) FROM stdin;
\.

COPY perdure.migrations (number, applied_at) FROM stdin;
1	2026-12-31 03:39:33.566825+00
2	2026-12-31 03:39:33.566825+00
3	2026-12-31 03:39:33.566825+00
4	2026-12-31 03:39:33.566825+00
5	2026-12-31 03:39:33.566825+00
6	2026-12-31 03:39:33.566825+00
7	2026-12-31 03:39:33.566825+00
8	2026-12-31 03:39:33.566825+00
9	2026-12-31 03:39:33.566825+00
10	2026-12-31 03:39:33.566825+00
11	2026-12-31 03:39:33.566825+00
12	2026-12-31 03:39:33.566825+00
13	2026-12-31 03:39:33.566825+00
14	2026-12-31 03:39:33.566825+00
15	2026-12-31 03:39:33.566825+00
16	2026-12-31 03:39:33.566825+00
17	2026-12-31 03:39:33.566825+00
18	2026-12-31 03:39:33.566825+00
19	2026-12-31 03:39:33.566825+00
20	2026-12-31 03:39:33.566825+00
21	2026-12-31 03:39:33.566825+00
22	2026-12-31 03:39:33.566825+00
23	2026-12-31 03:39:33.566825+00
24	2026-12-31 03:39:33.566825+00
\.

COPY perdure.oauth_values (tenant, key, sealed, expires_at) FROM stdin;
\.

COPY perdure.partition_versions (run, tenant, name, version, seq, base, writer, agent, agent_version, written_at, input_hash, prior_version, policy_version) FROM stdin;
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	input	1	3	input	input	\N	1	2026-12-31 03:39:36.464481+00	c5427488d6c2a201c70dd43a4cc05e20	\N	1
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	order	1	12	order	order	order	1	2026-12-31 03:39:36.872276+00	b9c4b6439536a609903aa1e4b90ba600	\N	1
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	payment	1	27	payment	payment	payment	1	2026-12-31 03:39:37.320937+00	84b176f7a4109c686e1b4e5c1d47a011	\N	1
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	receipt	1	31	receipt	receipt	\N	1	2026-12-31 03:39:37.369674+00	c6031a05d883090821b17cba95b1a310	\N	1
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	input	1	3	input	input	\N	1	2026-12-31 03:39:37.476376+00	19f105cb430528726b9e496b1907228d	\N	1
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	order	1	12	order	order	order	1	2026-12-31 03:39:37.621449+00	827adcdd0e9172398eb584f57276b13c	\N	1
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	payment	1	27	payment	payment	payment	1	2026-12-31 03:39:37.975772+00	df02ef302e63bca7edefb81a10b6ec39	\N	1
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	receipt	1	31	receipt	receipt	\N	1	2026-12-31 03:39:38.03028+00	37e820a0f3f4c39cd4c3f4688383ef1c	\N	1
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	old-shop	input	1	3	input	input	\N	1	2026-12-31 03:39:38.626743+00	17984fceb5c704c6e63ed9340a50b7b1	\N	1
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	old-shop	order	1	12	order	order	order	1	2026-12-31 03:39:38.759987+00	05425802435c2387c1a523765545101d	\N	1
9d4a2d8d-20b9-4fc1-a51f-282cacb5db1c	old-shop	input	1	3	input	input	\N	1	2026-12-31 03:39:39.00442+00	8fa5ac0e6e53931920111dd51aa7b350	\N	1
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	old-shop	input	1	3	input	input	\N	1	2026-12-31 03:39:39.23692+00	1c156e1115db5c0d4019ecb41e21cf35	\N	1
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	old-shop	aide	1	14	aide	aide	aide	1	2026-12-31 03:39:39.548626+00	89944c9084453cd07a8fdf8c58a100fc	\N	1
4d9eaa70-8193-442b-b3da-b0a6482db071	old-shop	input	1	3	input	input	\N	1	2026-12-31 03:39:39.716453+00	24d658f1ce5281c702e95a6ecb55807b	\N	1
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	old-shop	input	1	3	input	input	\N	1	2026-12-31 03:39:39.895657+00	02bffc5be788217b430acf97dacf0fbe	\N	1
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	old-shop	deposit	1	10	deposit	deposit	\N	1	2026-12-31 03:39:40.092101+00	02bffc5be788217b430acf97dacf0fbe	\N	1
\.

COPY perdure.partitions (run, tenant, name, owner) FROM stdin;
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	input	input
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	order	order
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	payment	payment
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	receipt	receipt
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	input	input
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	order	order
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	payment	payment
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	receipt	receipt
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	old-shop	input	input
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	old-shop	order	order
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	old-shop	payment	payment
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	old-shop	receipt	receipt
9d4a2d8d-20b9-4fc1-a51f-282cacb5db1c	old-shop	input	input
9d4a2d8d-20b9-4fc1-a51f-282cacb5db1c	old-shop	letter	letter
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	old-shop	aide	aide
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	old-shop	input	input
4d9eaa70-8193-442b-b3da-b0a6482db071	old-shop	input	input
4d9eaa70-8193-442b-b3da-b0a6482db071	old-shop	deposit	deposit
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	old-shop	input	input
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	old-shop	deposit	deposit
\.

COPY perdure.past_spending (tenant, day, pipeline, model, calls, unpriced_calls, prompt_tokens, cached_tokens, completion_tokens, thinking_tokens, cost) FROM stdin;
\.

COPY perdure.payloads (run, tenant, hash, body, exact) FROM stdin;
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	\\244\\342C\\037\\332\\234\\261\\352\\220$!\\212\\220\\024\\326\\325	"Zo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211"	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	\\366n0\\315\\001\\375\\377\\255JV\\027\\330mi\\375\\266	{"plan":{"pipeline":"purchase","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"order","reads":{"input":"input"},"gives":"order"},{"kind":"check","name":"affordable","reads":{"order":"order"}},{"kind":"agent","name":"payment","reads":{"input":"input","order":"order"},"guards":["affordable"],"gives":"payment"},{"kind":"step","name":"receipt","reads":{"payment":"payment"},"guards":["affordable"],"gives":"receipt"}],"gives":"receipt"},"output":"payment","partitions":{"input":{"owner":"input"},"order":{"owner":"order"},"payment":{"owner":"payment"},"receipt":{"owner":"receipt"}}},"constraints":[{"id":"c-0e7318","text":"Never spend more than $5,000.","agent":null}]}	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	"\\021y"\\011:\\361\\010)u\\010L\\313\\306\\376\\343	{"model":"scripted","tools":[{"type":"function","function":{"name":"price","description":"Look up a price, in cents.","parameters":{"additionalProperties":false,"properties":{"item":{"type":"string"}},"required":["item"],"type":"object"}}}]}	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	\\007k;\\207\\323\\324\\036\\245\\372\\336\\212\\252\\304v\\361\\035	[{"role":"system","content":"Price the item.\\\\n\\\\nWhen you are done, reply with nothing but JSON that fits this schema:\\\\n{\\\\"properties\\\\":{\\\\"item\\\\":{\\\\"type\\\\":\\\\"string\\\\"},\\\\"cents\\\\":{\\\\"type\\\\":\\\\"integer\\\\"}},\\\\"required\\\\":[\\\\"item\\\\",\\\\"cents\\\\"],\\\\"title\\\\":\\\\"Order\\\\",\\\\"type\\\\":\\\\"object\\\\"}"},{"role":"user","content":"# Mission\\\\n## input\\\\nZo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	F\\3538\\360\\326sY\\346p(\\306\\030@Ql\\270	{"content":null,"calls":[{"id":"call_0_0","name":"price","arguments":"{\\\\"item\\\\": \\\\"laptops\\\\"}"}]}	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	\\3208\\311\\233F\\004\\020\\222\\336\\031[\\213\\323J\\211\\353	{"item":"laptops"}	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	\\022\\0179\\016\\024\\340'\\203\\036U\\377\\252\\332 \\271\\250	120000	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	\\240Y\\360\\370\\022|\\216\\337AP\\350X\\257\\215\\324:	{"content":"{\\\\"item\\\\": \\\\"laptops\\\\", \\\\"cents\\\\": 120000}","calls":[]}	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	\\025Br0!\\014\\376H\\266\\011\\024g\\005,c\\343	{"item":"laptops","cents":120000}	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	\\265D]\\357\\222sj\\341\\351\\245\\225v#\\313\\327\\267	{"partitions":{"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[],"policy":"1","compressed":false,"arguments":{"order":{"item":"laptops","cents":120000}},"error":null}	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	\\254\\314[\\214\\252\\312\\0340o\\0113\\001)\\204\\377\\235	{"model":"scripted","tools":[{"type":"function","function":{"name":"pay","description":"Pay.","parameters":{"additionalProperties":false,"properties":{"cents":{"type":"integer"}},"required":["cents"],"type":"object"}}}]}	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	\\361\\262\\015[\\246I\\264\\363\\365\\266x\\213 D8\\033	[{"role":"system","content":"Pay for the order."},{"role":"user","content":"# Mission\\\\n## input\\\\nZo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211\\\\n\\\\n## order (version 1, written by order at 2026-12-31 03:39 UTC, policy 1)\\\\n{\\\\"item\\\\":\\\\"laptops\\\\",\\\\"cents\\\\":120000}\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	\\032t'\\246\\352\\202\\303Ek\\367\\012\\301\\346\\016\\356\\361	{"content":null,"calls":[{"id":"call_0_0","name":"pay","arguments":"{\\\\"cents\\\\": 120000}"}]}	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	\\035\\000&\\307\\364=\\012T\\377\\237C\\002\\273\\037\\004\\321	{"partitions":{"input":{"version":1,"seq":3,"value":"Zo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211"},"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[{"seq":9,"at":"2026-12-31T03:39:36.803456+00:00","hash":"120f390e14e027831e55ffaada20b9a8","step":"order","tool":"price","arguments":{"item":"laptops"}}],"policy":"1","compressed":false,"arguments":{"cents":120000},"changes":[],"description":"Pay."}	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	\\334\\316\\260K\\347J\\267N\\247V\\276\\255&9\\223I	{"by":"cfo","reason":"Within budget.","happened":null}	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	\\023\\367\\206\\200:\\266\\370y\\204\\034FU\\372a\\260X	{"cents":120000}	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	S@\\234\\250\\226\\\\A\\215\\210\\336m\\314\\306/X%	"paid 120000"	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	\\034Qw\\027\\025\\373\\324y)B\\223\\304'\\250+\\023	{"content":"paid 120000","calls":[]}	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	T\\007)v\\254\\024\\260\\357\\312\\226%\\203\\354J\\332\\017	{"sha256":"4509c7a27da32e56eb62f4e8ec728021a00a839d01e064500a2db5be794e3c4a"}	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	w\\002E\\003\\345\\365\\005\\306\\326\\005fz\\243V\\024\\032	{"path":"receipt.txt","sha256":"4509c7a27da32e56eb62f4e8ec728021a00a839d01e064500a2db5be794e3c4a","size":11}	{"tree":{"$":"record","v":{"path":"receipt.txt","sha256":"4509c7a27da32e56eb62f4e8ec728021a00a839d01e064500a2db5be794e3c4a","size":11},"class":"File:1e760e0a"}}
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	\\225S\\353\\355\\214r\\032\\241V\\345\\212\\272\\230\\323\\034\\016	{"path":"receipt.txt","sha256":"4509c7a27da32e56eb62f4e8ec728021a00a839d01e064500a2db5be794e3c4a","size":11}	\N
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	\\3032\\267\\026\\001<,\\313\\364m\\311\\315\\010\\360\\273\\226	{"result":"paid 120000"}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	\\005\\350\\023`\\3416\\014\\367l\\321\\025M\\020\\324M}	"Zo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211"	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	\\371\\313\\255\\3148\\306D\\274\\350\\251\\300\\363\\336G\\250\\364	{"plan":{"pipeline":"purchase","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"order","reads":{"input":"input"},"gives":"order"},{"kind":"check","name":"affordable","reads":{"order":"order"}},{"kind":"agent","name":"payment","reads":{"input":"input","order":"order"},"guards":["affordable"],"gives":"payment"},{"kind":"step","name":"receipt","reads":{"payment":"payment"},"guards":["affordable"],"gives":"receipt"}],"gives":"receipt"},"output":"payment","partitions":{"input":{"owner":"input"},"order":{"owner":"order"},"payment":{"owner":"payment"},"receipt":{"owner":"receipt"}}},"constraints":[{"id":"c-0e7318","text":"Never spend more than $5,000.","agent":null}]}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	\\214a\\013\\220\\3460*\\237\\220\\345dCq\\2520\\012	{"model":"scripted","tools":[{"type":"function","function":{"name":"price","description":"Look up a price, in cents.","parameters":{"additionalProperties":false,"properties":{"item":{"type":"string"}},"required":["item"],"type":"object"}}}]}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	\\343%ov\\375QU\\231\\013\\0174$\\272#.\\364	[{"role":"system","content":"Price the item.\\\\n\\\\nWhen you are done, reply with nothing but JSON that fits this schema:\\\\n{\\\\"properties\\\\":{\\\\"item\\\\":{\\\\"type\\\\":\\\\"string\\\\"},\\\\"cents\\\\":{\\\\"type\\\\":\\\\"integer\\\\"}},\\\\"required\\\\":[\\\\"item\\\\",\\\\"cents\\\\"],\\\\"title\\\\":\\\\"Order\\\\",\\\\"type\\\\":\\\\"object\\\\"}"},{"role":"user","content":"# Mission\\\\n## input\\\\nZo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	\\030C\\013^V\\034Q\\303>F\\315\\251\\360\\242"\\250	{"content":null,"calls":[{"id":"call_0_0","name":"price","arguments":"{\\\\"item\\\\": \\\\"laptops\\\\"}"}]}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	zK\\017\\214X\\265m\\270\\324\\033\\220m\\0331jb	{"item":"laptops"}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	\\021\\311\\250\\355S/u\\272q7\\273\\3332\\371\\234#	120000	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	\\266\\337\\022;xBZ\\325\\224\\375z\\201\\366\\325q\\213	{"content":"{\\\\"item\\\\": \\\\"laptops\\\\", \\\\"cents\\\\": 120000}","calls":[]}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	\\006\\206\\211|\\027Z\\237GX\\030\\360I\\371\\320\\367Y	{"item":"laptops","cents":120000}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	hck^\\231\\013\\320\\313s\\021\\2424x\\002\\247\\015	{"partitions":{"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[],"policy":"1","compressed":false,"arguments":{"order":{"item":"laptops","cents":120000}},"error":null}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	\\237\\316\\242rv\\317\\205~}\\371\\237+\\331 \\365\\013	{"model":"scripted","tools":[{"type":"function","function":{"name":"pay","description":"Pay.","parameters":{"additionalProperties":false,"properties":{"cents":{"type":"integer"}},"required":["cents"],"type":"object"}}}]}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	t\\357\\016\\210\\310\\264`/\\356/\\327H?l\\022\\306	[{"role":"system","content":"Pay for the order."},{"role":"user","content":"# Mission\\\\n## input\\\\nZo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211\\\\n\\\\n## order (version 1, written by order at 2026-12-31 03:39 UTC, policy 1)\\\\n{\\\\"item\\\\":\\\\"laptops\\\\",\\\\"cents\\\\":120000}\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	\\335X5\\014d\\331\\343p\\012-\\227\\274r\\227\\242\\210	{"content":null,"calls":[{"id":"call_0_0","name":"pay","arguments":"{\\\\"cents\\\\": 120000}"}]}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	Ay^\\230G\\227\\236\\245'\\355:G<\\217t\\204	{"partitions":{"input":{"version":1,"seq":3,"value":"Zo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211"},"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[{"seq":9,"at":"2026-12-31T03:39:37.565150+00:00","hash":"11c9a8ed532f75ba7137bbdb32f99c23","step":"order","tool":"price","arguments":{"item":"laptops"}}],"policy":"1","compressed":false,"arguments":{"cents":120000},"changes":[],"description":"Pay."}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	R_\\334\\351i\\006q_?\\343!'\\360\\314\\251\\271	{"by":"cfo","reason":"Within budget.","happened":null}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	z\\335\\206a\\312,\\364\\274\\304k;k\\321\\025UR	{"cents":120000}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	/\\371\\001%m\\312'\\341\\221\\270\\240+\\217\\2050\\373	"paid 120000"	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	[\\260\\264\\215\\241\\275*\\232\\266\\337F\\270&<\\027\\326	{"content":"paid 120000","calls":[]}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	\\302g"Z4{D\\350#\\033\\265\\211\\332\\237_\\361	{"sha256":"4509c7a27da32e56eb62f4e8ec728021a00a839d01e064500a2db5be794e3c4a"}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	\\215:H{\\223<\\341\\234\\364'\\260\\036\\353\\301X\\300	{"path":"receipt.txt","sha256":"4509c7a27da32e56eb62f4e8ec728021a00a839d01e064500a2db5be794e3c4a","size":11}	{"tree":{"$":"record","v":{"path":"receipt.txt","sha256":"4509c7a27da32e56eb62f4e8ec728021a00a839d01e064500a2db5be794e3c4a","size":11},"class":"File:1e760e0a"}}
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	\\037\\363\\020\\245KV\\260\\266\\005/[\\313\\234L#O	{"path":"receipt.txt","sha256":"4509c7a27da32e56eb62f4e8ec728021a00a839d01e064500a2db5be794e3c4a","size":11}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	\\375\\323\\206\\301\\243\\371d\\360\\352\\327\\353\\352\\302\\377@)	{"result":"paid 120000"}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	\\343C\\256g\\344\\010W}x\\350\\371\\021a\\335\\213\\271	{"by":"operator"}	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	\\224\\333\\214}$\\023\\251\\334>NH\\352\\265\\270\\370G	[{"role":"system","content":"Pay for the order."},{"role":"user","content":"# Mission\\\\n## input\\\\nZo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211\\\\n\\\\n## order (version 1, written by order at 2026-12-31 03:39 UTC, policy 1)\\\\n{\\\\"item\\\\":\\\\"laptops\\\\",\\\\"cents\\\\":120000}\\\\n\\\\n# Completed steps\\\\n- DONE: pay({\\\\"cents\\\\":120000}) -> \\\\"paid 120000\\\\" (entry 23). The run was rolled back to before it, but it still stands.\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	\\013l\\375\\376\\355\\015AN\\034^\\222I\\227_0H	{"partitions":{"input":{"version":1,"seq":3,"value":"Zo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211"},"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[{"seq":9,"at":"2026-12-31T03:39:37.565150+00:00","hash":"11c9a8ed532f75ba7137bbdb32f99c23","step":"order","tool":"price","arguments":{"item":"laptops"}}],"policy":"1","compressed":false,"arguments":{"cents":120000},"changes":[],"description":"Pay.","repeats":{"seq":23,"at":"2026-12-31T03:39:37.904244+00:00","step":"payment","tool":"pay","key":"58e0ef02-4fa2-5049-935c-0416b108bc47","arguments":{"cents":120000},"status":"happened","result":"paid 120000","rolled_back":true,"undo":null,"undo_note":""},"why":"An earlier call of this tool was rolled back, but its effect still stands."}	\N
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	old-shop	\\314EP5\\213\\226E\\205\\003b\\331\\366\\331\\322\\024{	"laptops"	\N
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	old-shop	\\372\\227\\265\\255T\\360\\326\\2559\\332\\2112\\270S\\020;	{"plan":{"pipeline":"purchase","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"order","reads":{"input":"input"},"gives":"order"},{"kind":"check","name":"affordable","reads":{"order":"order"}},{"kind":"agent","name":"payment","reads":{"input":"input","order":"order"},"guards":["affordable"],"gives":"payment"},{"kind":"step","name":"receipt","reads":{"payment":"payment"},"guards":["affordable"],"gives":"receipt"}],"gives":"receipt"},"output":"payment","partitions":{"input":{"owner":"input"},"order":{"owner":"order"},"payment":{"owner":"payment"},"receipt":{"owner":"receipt"}}},"constraints":[{"id":"c-0e7318","text":"Never spend more than $5,000.","agent":null}]}	\N
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	old-shop	\\343J\\255\\253\\012\\221\\357\\010\\234\\310\\237\\225\\2364m\\340	{"model":"scripted","tools":[{"type":"function","function":{"name":"price","description":"Look up a price, in cents.","parameters":{"additionalProperties":false,"properties":{"item":{"type":"string"}},"required":["item"],"type":"object"}}}]}	\N
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	old-shop	\\010\\317\\352\\026Q\\204&\\343<(\\0001\\000A\\203\\277	[{"role":"system","content":"Price the item.\\\\n\\\\nWhen you are done, reply with nothing but JSON that fits this schema:\\\\n{\\\\"properties\\\\":{\\\\"item\\\\":{\\\\"type\\\\":\\\\"string\\\\"},\\\\"cents\\\\":{\\\\"type\\\\":\\\\"integer\\\\"}},\\\\"required\\\\":[\\\\"item\\\\",\\\\"cents\\\\"],\\\\"title\\\\":\\\\"Order\\\\",\\\\"type\\\\":\\\\"object\\\\"}"},{"role":"user","content":"# Mission\\\\n## input\\\\nlaptops\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]	\N
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	old-shop	\\373\\012\\356p]\\035mp\\353\\207\\026\\235\\350\\007\\255`	{"content":null,"calls":[{"id":"call_0_0","name":"price","arguments":"{\\\\"item\\\\": \\\\"laptops\\\\"}"}]}	\N
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	old-shop	\\331\\336\\\\\\302G\\017\\022\\374\\255\\364\\316V\\212\\005K\\002	{"item":"laptops"}	\N
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	old-shop	\\351\\004\\015\\311\\177'\\272^Ms!\\360~"\\022a	120000	\N
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	old-shop	\\033\\013Jg\\320\\301\\004f\\303\\3539ux3\\230\\366	{"content":"{\\\\"item\\\\": \\\\"laptops\\\\", \\\\"cents\\\\": 120000}","calls":[]}	\N
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	old-shop	\\251]\\260*n"\\221\\335C\\216\\206\\360\\262w#\\343	{"item":"laptops","cents":120000}	\N
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	old-shop	'\\005v\\325\\372o\\346\\247p%nNZA8\\325	{"partitions":{"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[],"policy":"1","compressed":false,"arguments":{"order":{"item":"laptops","cents":120000}},"error":null}	\N
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	old-shop	)\\355\\264|\\315x3vB>\\313\\032\\000\\207 \\207	{"model":"scripted","tools":[{"type":"function","function":{"name":"pay","description":"Pay.","parameters":{"additionalProperties":false,"properties":{"cents":{"type":"integer"}},"required":["cents"],"type":"object"}}}]}	\N
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	old-shop	\\216\\331\\237?\\223x2WV=\\2546\\260\\365\\025G	[{"role":"system","content":"Pay for the order."},{"role":"user","content":"# Mission\\\\n## input\\\\nlaptops\\\\n\\\\n## order (version 1, written by order at 2026-12-31 03:39 UTC, policy 1)\\\\n{\\\\"item\\\\":\\\\"laptops\\\\",\\\\"cents\\\\":120000}\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]	\N
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	old-shop	\\343D\\2260\\372\\220\\300\\026\\213\\323G\\352,\\356\\011\\306	{"content":null,"calls":[{"id":"call_0_0","name":"pay","arguments":"{\\\\"cents\\\\": 120000}"}]}	\N
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	old-shop	\\3631a\\025\\336+-!\\331<\\007r\\273\\305\\266\\255	{"partitions":{"input":{"version":1,"seq":3,"value":"laptops"},"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[{"seq":9,"at":"2026-12-31T03:39:38.711662+00:00","hash":"e9040dc97f27ba5e4d7321f07e221261","step":"order","tool":"price","arguments":{"item":"laptops"}}],"policy":"1","compressed":false,"arguments":{"cents":120000},"changes":[],"description":"Pay."}	\N
9d4a2d8d-20b9-4fc1-a51f-282cacb5db1c	old-shop	*\\010\\263QK\\347<\\016\\202#\\037\\333<\\015\\244\\352	null	\N
9d4a2d8d-20b9-4fc1-a51f-282cacb5db1c	old-shop	_9\\330\\273\\302\\025 \\257D\\020.\\211[lb\\036	{"plan":{"pipeline":"post","version":"1","root":{"kind":"sequence","children":[{"kind":"step","name":"letter","gives":"letter","effect":"once"}],"gives":"letter"},"output":"letter","partitions":{"input":{"owner":"input"},"letter":{"owner":"letter"}}},"constraints":[]}	\N
9d4a2d8d-20b9-4fc1-a51f-282cacb5db1c	old-shop	i\\305\\246\\277YK"\\376\\274\\341\\004bq\\260\\323N	{}	\N
9d4a2d8d-20b9-4fc1-a51f-282cacb5db1c	old-shop	\\014o\\234Q"\\352{h@\\000\\345V\\3363\\345\\222	"ConnectionError: The line went dead."	\N
9d4a2d8d-20b9-4fc1-a51f-282cacb5db1c	old-shop	d\\252\\202\\027@\\274\\232J\\014^\\260\\327P\\224\\357\\017	{"arguments":{},"key":"d8be36c3-bac9-5178-9e1a-7004af2422ea","why":"ConnectionError: The line went dead."}	\N
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	old-shop	\\331\\204\\372\\254\\304S\\254\\224A<\\332\\000\\017\\005\\253\\356	{"kind":"message","text":"I drink green tea.","at":"2026-12-31T03:39:39+00:00"}	\N
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	old-shop	H\\245\\227A6#R\\253\\024,\\264\\015\\337<\\326s	{"plan":{"pipeline":"assist","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"aide","reads":{"input":"input"},"gives":"aide"}],"gives":"aide"},"output":"aide","partitions":{"input":{"owner":"input"},"aide":{"owner":"aide"}}},"constraints":[]}	\N
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	old-shop	\\344\\265\\215\\035=9\\011\\356\\310\\306\\364T\\314\\324\\314\\267	{"kind":"message","text":"I drink green tea.","name":"","value":null,"at":"2026-12-31T03:39:39Z"}	{"tree":{"$":"record","v":{"kind":"message","text":"I drink green tea.","name":"","value":null,"at":{"$":"datetime","v":"2026-12-31T03:39:39Z"}},"class":"Wakeup:77294523","unset":["name","value"]},"type":"77294523"}
4d9eaa70-8193-442b-b3da-b0a6482db071	old-shop	\\237=Tx\\001\\323;^g,\\230`%\\022\\242\\373	null	\N
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	old-shop	\\314I\\263Ld\\277\\262\\026<?\\323\\313\\004R\\271\\250	null	\N
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	old-shop	\\264\\201\\276X\\305\\340%[Z[\\350\\351\\023$\\377\\262	{"by":"operator"}	\N
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	old-shop	\\321T\\032\\026$\\363\\352\\361wH\\376\\024\\217\\\\L\\010	{"model":"scripted","tools":[{"type":"function","function":{"name":"remember","description":"Keep a fact or preference (semantic), or a way of working (procedural), for later tasks.\\\\n\\\\n`subject` says what it is about, such as \\\\"home city\\\\": one record is held on each. For something that\\\\nthe user has just told you, give their exact words as `text`. For an inference, list the ids of the\\\\nrecords that it rests on in `based_on`.","parameters":{"additionalProperties":false,"properties":{"subject":{"maxLength":100,"minLength":1,"pattern":"[^\\\\\\\\s_\\\\\\\\x00]","type":"string"},"text":{"maxLength":2000,"minLength":1,"pattern":"\\\\\\\\S","type":"string"},"tier":{"default":"semantic","enum":["semantic","procedural"],"type":"string"},"based_on":{"default":[],"items":{"type":"string"},"maxItems":50,"type":"array"},"until":{"anyOf":[{"format":"date-time","type":"string"},{"type":"null"}],"default":null},"replace_held":{"default":false,"type":"boolean"}},"required":["subject","text"],"type":"object"}}},{"type":"function","function":{"name":"search_memory","description":"Search your lasting memory: facts, preferences, instructions and past tasks.","parameters":{"additionalProperties":false,"properties":{"query":{"maxLength":2000,"minLength":1,"pattern":"\\\\\\\\S","type":"string"}},"required":["query"],"type":"object"}}},{"type":"function","function":{"name":"forget","description":"Take a record out of use, because it is wrong or the user asks you to.","parameters":{"additionalProperties":false,"properties":{"id":{"type":"string"}},"required":["id"],"type":"object"}}},{"type":"function","function":{"name":"remind","description":"Commit to something: you will be woken with `text` as your task, at a time or on the next such event.\\\\n\\\\nGive either `at` or `event`. A time with no offset is the user's local time.","parameters":{"additionalProperties":false,"properties":{"text":{"maxLength":2000,"minLength":1,"pattern":"\\\\\\\\S","type":"string"},"at":{"anyOf":[{"format":"date-time","type":"string"},{"type":"null"}],"default":null},"event":{"anyOf":[{"pattern":"^[A-Za-z0-9_.:-]{1,100}$","type":"string"},{"type":"null"}],"default":null}},"required":["text"],"type":"object"}}},{"type":"function","function":{"name":"cancel_reminder","description":"Drop one of your open commitments.","parameters":{"additionalProperties":false,"properties":{"id":{"type":"string"}},"required":["id"],"type":"object"}}}]}	\N
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	old-shop	T=\\303\\342\\212&\\3134\\377\\247\\324g]\\022(\\272	[{"role":"system","content":"Carry out the mission."},{"role":"user","content":"# Mission\\\\n## input\\\\n{\\\\"kind\\\\":\\\\"message\\\\",\\\\"text\\\\":\\\\"I drink green tea.\\\\",\\\\"name\\\\":\\\\"\\\\",\\\\"value\\\\":null,\\\\"at\\\\":\\\\"2026-12-31T03:39:39Z\\\\"}"}]	\N
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	old-shop	\\237\\2323L\\307\\344\\201\\222\\014t#[\\300\\034\\3641	{"content":null,"calls":[{"id":"call_0_0","name":"remember","arguments":"{\\\\"subject\\\\": \\\\"drink\\\\", \\\\"text\\\\": \\\\"The user drinks green tea.\\\\"}"},{"id":"call_0_1","name":"remind","arguments":"{\\\\"text\\\\": \\\\"Order more tea.\\\\", \\\\"event\\\\": \\\\"tea_is_low\\\\"}"}]}	\N
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	old-shop	#\\351\\372X\\330\\357\\345\\023>iR\\332i\\305\\2420	"You will be woken on the event tea_is_low (m_44d496bcf21006)."	\N
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	old-shop	\\241>\\214d2\\021\\371\\230\\230\\357\\246\\024\\0017\\241`	"Remembered as m_30b436943a8829."	\N
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	old-shop	2\\037\\274*\\000\\021Fe\\271\\021n\\376\\007\\026KY	{"content":"Noted.","calls":[]}	\N
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	old-shop	\\334M\\254kK\\212\\\\\\363\\211\\012\\211h=,\\363\\366	"Noted."	\N
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	old-shop	\\221\\020`\\335\\207\\206b\\214\\307\\254\\334\\206}1\\337I	{"result":"Noted."}	\N
4d9eaa70-8193-442b-b3da-b0a6482db071	old-shop	\\351Yu\\377\\347c\\271\\324\\024\\340\\2254\\3442?\\375	{"plan":{"pipeline":"deposits","version":"1","root":{"kind":"sequence","children":[{"kind":"step","name":"deposit","gives":"deposit","effect":"once"}],"gives":"deposit"},"output":"deposit","partitions":{"input":{"owner":"input"},"deposit":{"owner":"deposit"}}},"constraints":[]}	\N
4d9eaa70-8193-442b-b3da-b0a6482db071	old-shop	-\\333\\003i\\211\\010\\265\\307Jd\\030\\256}\\264\\003\\227	{"partitions":{},"workspaces":{},"observations":[],"policy":"1","compressed":false,"arguments":{},"changes":[],"description":""}	\N
4d9eaa70-8193-442b-b3da-b0a6482db071	old-shop	\\335\\214EC\\220\\204\\204\\307Pt{\\265\\251\\313w\\241	{"by":"ann","reason":"","happened":null}	\N
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	old-shop	\\361\\002\\276c\\002\\355\\217\\016\\363\\214\\341(\\335\\032oS	{"plan":{"pipeline":"deposits","version":"1","root":{"kind":"sequence","children":[{"kind":"step","name":"deposit","gives":"deposit","effect":"once"}],"gives":"deposit"},"output":"deposit","partitions":{"input":{"owner":"input"},"deposit":{"owner":"deposit"}}},"constraints":[]}	\N
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	old-shop	PG%/\\023\\274\\010\\252\\342_\\310\\361,\\012\\365\\031	{"partitions":{},"workspaces":{},"observations":[],"policy":"1","compressed":false,"arguments":{},"changes":[],"description":""}	\N
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	old-shop	<\\016\\271\\213\\347(\\254p\\255\\314g\\015\\262\\224\\322\\331	{"by":"ann","reason":"","happened":null}	\N
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	old-shop	\\243\\351\\217"\\375W\\277\\322\\304",\\325\\005DG\\326	{"by":"bob","reason":"","happened":null}	\N
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	old-shop	\\245\\257\\315\\240*\\334G\\331\\343\\226j\\243\\035\\212\\203\\307	{}	\N
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	old-shop	G\\357\\231$\\233\\304\\252J\\205\\203E\\302V\\265\\027I	["10.10","EUR"]	{"tree":{"$":"tuple","v":[{"$":"Decimal","v":"10.10"},"EUR"]}}
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	old-shop	\\335\\377q{9\\334\\353\\372\\010$u#\\006\\002\\320\\221	["10.10","EUR"]	\N
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	old-shop	\\343N5\\251'[\\\\d{\\213=\\022\\214\\363}\\325	{"result":["10.10","EUR"]}	\N
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	old-shop	\\003\\177\\357jC\\014\\010\\364Q?\\023\\377z]\\005\\034	"Error: The bank is closed."	\N
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	old-shop	\\252\\337g#!\\377\\232R\\365\\250)-\\220\\262#"	{"arguments":{},"result":["10.10","EUR"],"key":"0ddd77f9-78ec-51d0-aa4f-ff8bbc66c4e8","why":"The undo failed, so the effect still stands. Error: The bank is closed. Retry it, say that it was undone by hand, or reject this to write it off."}	\N
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	old-shop	\\321\\223\\334L\\023\\346C\\236\\350\\037?\\353CI\\224&	{"message":"The run was cancelled."}	\N
\.

COPY perdure.pipelines (task_queue, name, description, deployed_at, keep) FROM stdin;
released	aide-upkeep	{"name":"aide-upkeep","description":"","version":"1","policy":"1","max_cost":null,"schedules":{},"plan":{"pipeline":"aide-upkeep","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"upkeep","reads":{"input":"input"},"gives":"upkeep"}],"gives":"upkeep"},"output":"upkeep","partitions":{"input":{"owner":"input"},"upkeep":{"owner":"upkeep"}}},"results":{"upkeep":{}},"without_undo":{"upkeep":[]},"only_undo":{},"partitions":{"input":{"version":1,"schema":{"type":"string"}},"upkeep":{"version":1,"schema":{"$defs":{"Lesson":{"properties":{"tier":{"enum":["semantic","procedural"],"type":"string"},"subject":{"maxLength":100,"minLength":1,"type":"string"},"text":{"maxLength":1000,"minLength":1,"type":"string"}},"required":["tier","subject","text"],"title":"Lesson","type":"object"}},"properties":{"summary":{"maxLength":1800,"minLength":1,"type":"string"},"lessons":{"default":[],"items":{"$ref":"#/$defs/Lesson"},"maxItems":10,"type":"array"}},"required":["summary"],"title":"Digest","type":"object"}}}}	2026-12-31 03:39:34.955576+00	\N
released	assist	{"name":"assist","description":"","version":"1","policy":"1","max_cost":null,"schedules":{},"plan":{"pipeline":"assist","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"aide","reads":{"input":"input"},"gives":"aide"}],"gives":"aide"},"output":"aide","partitions":{"input":{"owner":"input"},"aide":{"owner":"aide"}}},"results":{"aide":{}},"without_undo":{"aide":[]},"only_undo":{},"partitions":{"input":{"version":1,"schema":{"description":"What woke a resident: the input of its pipeline.","properties":{"kind":{"enum":["message","event","schedule","commitment"],"type":"string"},"text":{"default":"","type":"string"},"name":{"default":"","type":"string"},"value":{"default":null},"at":{"format":"date-time","type":"string"}},"required":["kind","at"],"title":"Wakeup","type":"object"}},"aide":{"version":1,"schema":{"type":"string"}}},"residents":["aide"]}	2026-12-31 03:39:34.955576+00	\N
released	deposits	{"name":"deposits","description":"","version":"1","policy":"1","max_cost":null,"schedules":{},"plan":{"pipeline":"deposits","version":"1","root":{"kind":"sequence","children":[{"kind":"step","name":"deposit","gives":"deposit","effect":"once"}],"gives":"deposit"},"output":"deposit","partitions":{"input":{"owner":"input"},"deposit":{"owner":"deposit"}}},"results":{"deposit":{"deposit":{"maxItems":2,"minItems":2,"prefixItems":[{"anyOf":[{"type":"number"},{"type":"string"}]},{"type":"string"}],"type":"array"}}},"without_undo":{"deposit":[]},"only_undo":{},"partitions":{"input":{"version":1,"schema":{}},"deposit":{"version":1,"schema":{"maxItems":2,"minItems":2,"prefixItems":[{"anyOf":[{"type":"number"},{"type":"string"}]},{"type":"string"}],"type":"array"}}}}	2026-12-31 03:39:34.955576+00	\N
released	post	{"name":"post","description":"","version":"1","policy":"1","max_cost":null,"schedules":{},"plan":{"pipeline":"post","version":"1","root":{"kind":"sequence","children":[{"kind":"step","name":"letter","gives":"letter","effect":"once"}],"gives":"letter"},"output":"letter","partitions":{"input":{"owner":"input"},"letter":{"owner":"letter"}}},"results":{"letter":{"letter":{"type":"string"}}},"without_undo":{"letter":["letter"]},"only_undo":{},"partitions":{"input":{"version":1,"schema":{}},"letter":{"version":1,"schema":{"type":"string"}}}}	2026-12-31 03:39:34.955576+00	\N
released	purchase	{"name":"purchase","description":"","version":"1","policy":"1","max_cost":null,"schedules":{},"plan":{"pipeline":"purchase","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"order","reads":{"input":"input"},"gives":"order"},{"kind":"check","name":"affordable","reads":{"order":"order"}},{"kind":"agent","name":"payment","reads":{"input":"input","order":"order"},"guards":["affordable"],"gives":"payment"},{"kind":"step","name":"receipt","reads":{"payment":"payment"},"guards":["affordable"],"gives":"receipt"}],"gives":"receipt"},"output":"payment","partitions":{"input":{"owner":"input"},"order":{"owner":"order"},"payment":{"owner":"payment"},"receipt":{"owner":"receipt"}}},"results":{"order":{"price":{"type":"integer"}},"payment":{"pay":{"type":"string"}},"receipt":{"receipt":{"description":"A file in /workspace.","properties":{"path":{"maxLength":1024,"minLength":1,"type":"string"}},"required":["path"],"title":"File","type":"object"}}},"without_undo":{"order":[],"payment":["pay"],"receipt":[]},"only_undo":{},"partitions":{"input":{"version":1,"schema":{"type":"string"}},"order":{"version":1,"schema":{"properties":{"item":{"type":"string"},"cents":{"type":"integer"}},"required":["item","cents"],"title":"Order","type":"object"}},"payment":{"version":1,"schema":{"type":"string"}},"receipt":{"version":1,"schema":{"description":"A file in /workspace.","properties":{"path":{"maxLength":1024,"minLength":1,"type":"string"}},"required":["path"],"title":"File","type":"object"}}}}	2026-12-31 03:39:34.955576+00	\N
\.

COPY perdure.processes (id, kind, task_queue, host, key_ids, seen_at, serving) FROM stdin;
49668bb7-379b-4f9d-ac00-ec686b207700	worker	released	vm	{ca9072f466f08053}	2026-12-31 03:39:40.187922+00	{old-shop}
\.

COPY perdure.queued_runs (run, tenant, number, admitted_at, task_queue) FROM stdin;
\.

COPY perdure.request_turns (run, "position", tenant, at) FROM stdin;
\.

COPY perdure.requests (id, tenant, number, run, seq, kind, status, expires_at, escalated) FROM stdin;
req_2de7eb048f80f1b5	old-shop	1	72a036dc-e3fb-40e4-b528-ee55b20597ee	19	approval	used	\N	f
req_b05fba69af2d4649	old-shop	2	2182f8fe-e962-4f57-bef3-1e0a75c725d3	19	approval	used	\N	f
req_fb1275324bb3dd29	old-shop	3	2182f8fe-e962-4f57-bef3-1e0a75c725d3	40	approval	open	\N	f
req_b15edff92828bfe6	old-shop	4	65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	19	approval	open	\N	f
req_730cb0dfdf5555c7	old-shop	5	9d4a2d8d-20b9-4fc1-a51f-282cacb5db1c	7	in_doubt	open	\N	f
req_100e812d38ac0887	old-shop	6	4d9eaa70-8193-442b-b3da-b0a6482db071	4	approval	open	\N	f
req_abc88d2662e4946c	old-shop	7	0408e26d-6c16-4e95-8a8a-fbf565cd58e5	4	approval	used	\N	f
req_810ce507dd6faef3	old-shop	8	0408e26d-6c16-4e95-8a8a-fbf565cd58e5	17	undo_failed	open	\N	f
\.

COPY perdure.resident_tasks (tenant, resident, number, id, kind, body, memory, run, finished, at) FROM stdin;
old-shop	5fd40058-6927-463c-812c-ca89530177c6	1	first	message	{"text":"I drink green tea."}	\N	80581c99-d8d1-4eb1-a887-f2a48f4e79d6	t	2026-12-31 03:39:39.105867+00
\.

COPY perdure.resident_triggers (tenant, resident, id, schedule, due_at, event) FROM stdin;
old-shop	5fd40058-6927-463c-812c-ca89530177c6	m_44d496bcf21006	\N	\N	tea_is_low
\.

COPY perdure.residents (uid, tenant, name, workflow_id, task_queue, tasks, machines, declared, upkeep_at, created_at) FROM stdin;
5fd40058-6927-463c-812c-ca89530177c6	old-shop	aide	tenant:old-shop:resident:aide	released	1	{}	a189b6fbfc8f396c	2026-12-31 03:49:39.622349+00	2026-12-31 03:39:39.098594+00
\.

COPY perdure.restores (known_until, finished_at) FROM stdin;
\.

COPY perdure.runs (uid, tenant, number, id, pipeline, task_queue, key, status, opened, cancelling, asleep, epoch, head, since, inherited, undone, turns, tokens, created_at, updated_at, family, rehearsal, skipped) FROM stdin;
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	1	completed	purchase	released	t\\321\\241~\\026\\001\\037U`\\010S\\266\\276.R\\036S\\265\\207"R\\203\\321\\324\\223\\360\\007_#\\361\\362}	completed	t	f	f	0	32	0	0	{}	4	781	2026-12-31 03:39:36.309475+00	2026-12-31 03:39:37.401472+00	\N	f	\N
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	old-shop	7	owing	deposits	released	I:\\251V\\225\\005\\337\\363\\310W\\314\\374;\\371\\206x{\\004\\215\\332 /w\\213\\366\\217F*\\0144\\321E	cancelled	t	f	f	0	18	0	0	{}	0	0	2026-12-31 03:39:39.867962+00	2026-12-31 03:39:40.35061+00	\N	f	\N
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	old-shop	3	waiting	purchase	released	\\244Ek\\336\\376\\316(LE\\304;/\\266-f}\\014\\033\\2576\\305\\337\\370=\\267\\330\\317\\250\\273\\341C\\016	running	t	f	f	0	19	0	0	{}	3	563	2026-12-31 03:39:38.585797+00	2026-12-31 03:39:38.895044+00	\N	f	\N
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	2	rolled_back	purchase	released	\\243\\255\\376&p\\363v\\335-\\254\\244l\\204\\355\\034\\330\\370\\321e\\325n\\033\\003\\374\\343r\\230\\275aJj\\253	running	t	f	f	1	40	33	0	{[15,29),[30,32)}	5	972	2026-12-31 03:39:37.427902+00	2026-12-31 03:39:38.483328+00	\N	f	\N
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	old-shop	5	resident:aide:1	assist	released	\\221\\273BQ\\217\\370+\\325w\\241\\025)\\371X#\\023;\\213\\215\\214\\262P}\\005\\311nA[\\346\\014\\230\\275	completed	t	f	f	0	15	0	0	{}	2	1593	2026-12-31 03:39:39.136192+00	2026-12-31 03:39:39.584632+00	\N	f	\N
9d4a2d8d-20b9-4fc1-a51f-282cacb5db1c	old-shop	4	in_doubt	post	released	\\232`\\322O;\\221\\276>\\035rt\\213T\\225\\304\\257\\\\;\\317At\\330\\011\\002\\254I/\\245\\005!u6	running	t	f	f	0	7	0	0	{}	0	0	2026-12-31 03:39:38.956946+00	2026-12-31 03:39:39.046813+00	\N	f	\N
4d9eaa70-8193-442b-b3da-b0a6482db071	old-shop	6	half_approved	deposits	released	\\260\\0201\\261\\326w\\360\\250\\366\\022\\203\\306#\\244\\271\\254r\\236.\\330\\374\\206\\263j;O\\226\\232j\\2776\\222	running	t	f	f	0	5	0	0	{}	0	0	2026-12-31 03:39:39.683521+00	2026-12-31 03:39:39.855604+00	\N	f	\N
\.

COPY perdure.schedules (task_queue, id, digest) FROM stdin;
\.

COPY perdure.search_terms (tenant, listing, term, number, run) FROM stdin;
old-shop	run	completed	1	72a036dc-e3fb-40e4-b528-ee55b20597ee
old-shop	run	root	1	72a036dc-e3fb-40e4-b528-ee55b20597ee
old-shop	run	zoë	1	72a036dc-e3fb-40e4-b528-ee55b20597ee
old-shop	run	s	1	72a036dc-e3fb-40e4-b528-ee55b20597ee
old-shop	run	laptops	1	72a036dc-e3fb-40e4-b528-ee55b20597ee
old-shop	run	🎉	1	72a036dc-e3fb-40e4-b528-ee55b20597ee
old-shop	request	req	1	72a036dc-e3fb-40e4-b528-ee55b20597ee
old-shop	request	2de7eb048f80f1b5	1	72a036dc-e3fb-40e4-b528-ee55b20597ee
old-shop	request	pay	1	72a036dc-e3fb-40e4-b528-ee55b20597ee
old-shop	request	payment	1	72a036dc-e3fb-40e4-b528-ee55b20597ee
old-shop	request	completed	1	72a036dc-e3fb-40e4-b528-ee55b20597ee
old-shop	request	120000	1	72a036dc-e3fb-40e4-b528-ee55b20597ee
old-shop	run	rolled	2	2182f8fe-e962-4f57-bef3-1e0a75c725d3
old-shop	run	back	2	2182f8fe-e962-4f57-bef3-1e0a75c725d3
old-shop	run	root	2	2182f8fe-e962-4f57-bef3-1e0a75c725d3
old-shop	run	zoë	2	2182f8fe-e962-4f57-bef3-1e0a75c725d3
old-shop	run	s	2	2182f8fe-e962-4f57-bef3-1e0a75c725d3
old-shop	run	laptops	2	2182f8fe-e962-4f57-bef3-1e0a75c725d3
old-shop	run	🎉	2	2182f8fe-e962-4f57-bef3-1e0a75c725d3
old-shop	request	req	2	2182f8fe-e962-4f57-bef3-1e0a75c725d3
old-shop	request	b05fba69af2d4649	2	2182f8fe-e962-4f57-bef3-1e0a75c725d3
old-shop	request	pay	2	2182f8fe-e962-4f57-bef3-1e0a75c725d3
old-shop	request	payment	2	2182f8fe-e962-4f57-bef3-1e0a75c725d3
old-shop	request	rolled	2	2182f8fe-e962-4f57-bef3-1e0a75c725d3
old-shop	request	back	2	2182f8fe-e962-4f57-bef3-1e0a75c725d3
old-shop	request	120000	2	2182f8fe-e962-4f57-bef3-1e0a75c725d3
old-shop	request	req	3	2182f8fe-e962-4f57-bef3-1e0a75c725d3
old-shop	request	fb1275324bb3dd29	3	2182f8fe-e962-4f57-bef3-1e0a75c725d3
old-shop	request	pay	3	2182f8fe-e962-4f57-bef3-1e0a75c725d3
old-shop	request	payment	3	2182f8fe-e962-4f57-bef3-1e0a75c725d3
old-shop	request	rolled	3	2182f8fe-e962-4f57-bef3-1e0a75c725d3
old-shop	request	back	3	2182f8fe-e962-4f57-bef3-1e0a75c725d3
old-shop	request	120000	3	2182f8fe-e962-4f57-bef3-1e0a75c725d3
old-shop	run	waiting	3	65eb6fe1-2384-4214-8aa1-d3d3f30d68f8
old-shop	run	root	3	65eb6fe1-2384-4214-8aa1-d3d3f30d68f8
old-shop	run	laptops	3	65eb6fe1-2384-4214-8aa1-d3d3f30d68f8
old-shop	request	req	4	65eb6fe1-2384-4214-8aa1-d3d3f30d68f8
old-shop	request	b15edff92828bfe6	4	65eb6fe1-2384-4214-8aa1-d3d3f30d68f8
old-shop	request	pay	4	65eb6fe1-2384-4214-8aa1-d3d3f30d68f8
old-shop	request	payment	4	65eb6fe1-2384-4214-8aa1-d3d3f30d68f8
old-shop	request	waiting	4	65eb6fe1-2384-4214-8aa1-d3d3f30d68f8
old-shop	request	120000	4	65eb6fe1-2384-4214-8aa1-d3d3f30d68f8
old-shop	run	in	4	9d4a2d8d-20b9-4fc1-a51f-282cacb5db1c
old-shop	run	doubt	4	9d4a2d8d-20b9-4fc1-a51f-282cacb5db1c
old-shop	run	root	4	9d4a2d8d-20b9-4fc1-a51f-282cacb5db1c
old-shop	request	req	5	9d4a2d8d-20b9-4fc1-a51f-282cacb5db1c
old-shop	request	730cb0dfdf5555c7	5	9d4a2d8d-20b9-4fc1-a51f-282cacb5db1c
old-shop	request	letter	5	9d4a2d8d-20b9-4fc1-a51f-282cacb5db1c
old-shop	request	in	5	9d4a2d8d-20b9-4fc1-a51f-282cacb5db1c
old-shop	request	doubt	5	9d4a2d8d-20b9-4fc1-a51f-282cacb5db1c
old-shop	run	resident	5	80581c99-d8d1-4eb1-a887-f2a48f4e79d6
old-shop	run	aide	5	80581c99-d8d1-4eb1-a887-f2a48f4e79d6
old-shop	run	1	5	80581c99-d8d1-4eb1-a887-f2a48f4e79d6
old-shop	run	root	5	80581c99-d8d1-4eb1-a887-f2a48f4e79d6
old-shop	run	half	6	4d9eaa70-8193-442b-b3da-b0a6482db071
old-shop	run	approved	6	4d9eaa70-8193-442b-b3da-b0a6482db071
old-shop	run	root	6	4d9eaa70-8193-442b-b3da-b0a6482db071
old-shop	run	first	6	4d9eaa70-8193-442b-b3da-b0a6482db071
old-shop	request	req	6	4d9eaa70-8193-442b-b3da-b0a6482db071
old-shop	request	100e812d38ac0887	6	4d9eaa70-8193-442b-b3da-b0a6482db071
old-shop	request	deposit	6	4d9eaa70-8193-442b-b3da-b0a6482db071
old-shop	request	half	6	4d9eaa70-8193-442b-b3da-b0a6482db071
old-shop	request	approved	6	4d9eaa70-8193-442b-b3da-b0a6482db071
old-shop	run	owing	7	0408e26d-6c16-4e95-8a8a-fbf565cd58e5
old-shop	run	root	7	0408e26d-6c16-4e95-8a8a-fbf565cd58e5
old-shop	run	first	7	0408e26d-6c16-4e95-8a8a-fbf565cd58e5
old-shop	request	req	7	0408e26d-6c16-4e95-8a8a-fbf565cd58e5
old-shop	request	abc88d2662e4946c	7	0408e26d-6c16-4e95-8a8a-fbf565cd58e5
old-shop	request	deposit	7	0408e26d-6c16-4e95-8a8a-fbf565cd58e5
old-shop	request	owing	7	0408e26d-6c16-4e95-8a8a-fbf565cd58e5
old-shop	request	req	8	0408e26d-6c16-4e95-8a8a-fbf565cd58e5
old-shop	request	810ce507dd6faef3	8	0408e26d-6c16-4e95-8a8a-fbf565cd58e5
old-shop	request	undo	8	0408e26d-6c16-4e95-8a8a-fbf565cd58e5
old-shop	request	deposit	8	0408e26d-6c16-4e95-8a8a-fbf565cd58e5
old-shop	request	owing	8	0408e26d-6c16-4e95-8a8a-fbf565cd58e5
\.

COPY perdure.secrets (tenant, name, sealed, set_at) FROM stdin;
old-shop	BANK_KEY	\\001\\3574\\243\\221\\\\\\321l\\210\\030\\305\\324\\253\\334v\\277\\302\\343\\316\\013_\\000\\026\\331\\024w{\\316\\022\\035\\212w\\213\\014\\335\\273\\234\\323o\\223JD\\036o\\031\\303\\312\\304	2026-12-31 03:39:35.246118+00
\.

COPY perdure.spending (run, tenant, day, model, calls, unpriced_calls, prompt_tokens, cached_tokens, completion_tokens, thinking_tokens, cost, dearest_call) FROM stdin;
72a036dc-e3fb-40e4-b528-ee55b20597ee	old-shop	2026-12-31	scripted	4	4	718	0	63	0	0	0
2182f8fe-e962-4f57-bef3-1e0a75c725d3	old-shop	2026-12-31	scripted	5	5	888	0	84	0	0	0
65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	old-shop	2026-12-31	scripted	3	3	506	0	57	0	0	0
80581c99-d8d1-4eb1-a887-f2a48f4e79d6	old-shop	2026-12-31	scripted	2	2	1526	0	67	0	0	0
\.

COPY perdure.starters (tenant, run, task, name, verified) FROM stdin;
old-shop	72a036dc-e3fb-40e4-b528-ee55b20597ee	\N	root	f
old-shop	2182f8fe-e962-4f57-bef3-1e0a75c725d3	\N	root	f
old-shop	65eb6fe1-2384-4214-8aa1-d3d3f30d68f8	\N	root	f
old-shop	9d4a2d8d-20b9-4fc1-a51f-282cacb5db1c	\N	root	f
old-shop	80581c99-d8d1-4eb1-a887-f2a48f4e79d6	5fd40058-6927-463c-812c-ca89530177c6/1	root	f
old-shop	4d9eaa70-8193-442b-b3da-b0a6482db071	\N	root	f
old-shop	0408e26d-6c16-4e95-8a8a-fbf565cd58e5	\N	root	f
\.

COPY perdure.tenant_limits (tenant, open_runs, active_runs, tokens_per_day, requests_per_minute, vms, allow_tools, deny_tools, own_model_key, day, tokens, requests_until, cost_per_day, cost_day, cost, keep_days) FROM stdin;
old-shop	50	\N	\N	\N	\N	\N	{}	f	\N	0	-infinity	\N	\N	0	\N
\.

COPY perdure.tenant_salts (tenant, salt, key_id, sealed) FROM stdin;
old-shop	\\212\\347k\\213\\356\\273\\274\\317\\224\\345F+\\265k\\032\\001\\236/Z\\333\\264~y\\200\\271\\031\\000\\035\\352\\007\\307\\003	\N	\N
\.

COPY perdure.tenants (tenant, created_at, erased_at, revision) FROM stdin;
old-shop	2026-12-31 03:39:35.230837+00	\N	0
\.

COPY perdure.tries (run, tenant, epoch, since, "position", function, key, number, started_at, timeout) FROM stdin;
\.

COPY perdure.used_ids (hash) FROM stdin;
\.

COPY perdure.vm_claims (tenant, vm, at) FROM stdin;
\.

COPY perdure.vms (tenant, id, host, token, tier, local_bytes, stored_bytes, running_seconds, stored_byte_hours, reported_at) FROM stdin;
\.

COPY perdure.votes (run, tenant, request, voter) FROM stdin;
4d9eaa70-8193-442b-b3da-b0a6482db071	old-shop	req_100e812d38ac0887	9f2055cce2d3bd8c85d8a3c48042b706
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	old-shop	req_abc88d2662e4946c	82a59617e452484b8a4764d17b053418
0408e26d-6c16-4e95-8a8a-fbf565cd58e5	old-shop	req_abc88d2662e4946c	4114091beda80659c64c565d180a765e
\.

COPY perdure.waits (run, tenant, "position", seq, blocked) FROM stdin;
\.

COPY perdure.webhooks (id, tenant, url, events, created_at, address, label, roles, details) FROM stdin;
\.

SELECT pg_catalog.setval('perdure.erasures_number_seq', 1, false);

SELECT pg_catalog.setval('perdure.memories_number_seq', 3, true);

SELECT pg_catalog.setval('perdure.memory_changes_number_seq', 3, true);

SELECT pg_catalog.setval('perdure.requests_number_seq', 8, true);

SELECT pg_catalog.setval('perdure.runs_number_seq', 7, true);

ALTER TABLE ONLY perdure.api_tokens
    ADD CONSTRAINT api_tokens_hash_key UNIQUE (hash);

ALTER TABLE ONLY perdure.api_tokens
    ADD CONSTRAINT api_tokens_pkey PRIMARY KEY (id);

ALTER TABLE ONLY perdure.console_sessions
    ADD CONSTRAINT console_sessions_pkey PRIMARY KEY (hash);

ALTER TABLE ONLY perdure.cost_holds
    ADD CONSTRAINT cost_holds_pkey PRIMARY KEY (run, "position");

ALTER TABLE ONLY perdure.debts
    ADD CONSTRAINT debts_pkey PRIMARY KEY (run, effect);

ALTER TABLE ONLY perdure.deliveries
    ADD CONSTRAINT deliveries_pkey PRIMARY KEY (id);

ALTER TABLE ONLY perdure.drafts
    ADD CONSTRAINT drafts_pkey PRIMARY KEY (run, attempt, number);

ALTER TABLE ONLY perdure.erasure_exemptions
    ADD CONSTRAINT erasure_exemptions_pkey PRIMARY KEY (relation, scope);

ALTER TABLE ONLY perdure.erasure_tasks
    ADD CONSTRAINT erasure_tasks_pkey PRIMARY KEY (erasure, kind, name);

ALTER TABLE ONLY perdure.erasures
    ADD CONSTRAINT erasures_pkey PRIMARY KEY (number);

ALTER TABLE ONLY perdure.erasures
    ADD CONSTRAINT erasures_run_key UNIQUE (run);

ALTER TABLE ONLY perdure.file_holders
    ADD CONSTRAINT file_holders_pkey PRIMARY KEY (run, sha256);

ALTER TABLE ONLY perdure.files
    ADD CONSTRAINT files_pkey PRIMARY KEY (tenant, sha256);

ALTER TABLE ONLY perdure.gaps
    ADD CONSTRAINT gaps_pkey PRIMARY KEY (tenant, run_id, kind, known_until);

ALTER TABLE ONLY perdure.grants
    ADD CONSTRAINT grants_pkey PRIMARY KEY (relation);

ALTER TABLE ONLY perdure.labels
    ADD CONSTRAINT labels_pkey PRIMARY KEY (run, name);

ALTER TABLE ONLY perdure.ledger
    ADD CONSTRAINT ledger_pkey PRIMARY KEY (run, seq);

ALTER TABLE ONLY perdure.leftovers
    ADD CONSTRAINT leftovers_pkey PRIMARY KEY (tenant, kind, name);

ALTER TABLE ONLY perdure.look_messages
    ADD CONSTRAINT look_messages_pkey PRIMARY KEY (look, receiver, number);

ALTER TABLE ONLY perdure.looks
    ADD CONSTRAINT looks_pkey PRIMARY KEY (id);

ALTER TABLE ONLY perdure.master_keys
    ADD CONSTRAINT master_keys_pkey PRIMARY KEY (id);

ALTER TABLE ONLY perdure.memories
    ADD CONSTRAINT memories_number_key UNIQUE (number);

ALTER TABLE ONLY perdure.memories
    ADD CONSTRAINT memories_pkey PRIMARY KEY (id);

ALTER TABLE ONLY perdure.memory_changes
    ADD CONSTRAINT memory_changes_pkey PRIMARY KEY (memory, number);

ALTER TABLE ONLY perdure.memory_embeddings
    ADD CONSTRAINT memory_embeddings_pkey PRIMARY KEY (memory);

ALTER TABLE ONLY perdure.memory_sources
    ADD CONSTRAINT memory_sources_pkey PRIMARY KEY (memory, source);

ALTER TABLE ONLY perdure.memory_terms
    ADD CONSTRAINT memory_terms_pkey PRIMARY KEY (tenant, scope, term, number);

ALTER TABLE ONLY perdure.memory_uses
    ADD CONSTRAINT memory_uses_pkey PRIMARY KEY (memory, run, seq);

ALTER TABLE ONLY perdure.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (number);

ALTER TABLE ONLY perdure.oauth_values
    ADD CONSTRAINT oauth_values_pkey PRIMARY KEY (tenant, key);

ALTER TABLE ONLY perdure.partition_versions
    ADD CONSTRAINT partition_versions_pkey PRIMARY KEY (run, name, version);

ALTER TABLE ONLY perdure.partitions
    ADD CONSTRAINT partitions_pkey PRIMARY KEY (run, name);

ALTER TABLE ONLY perdure.partitions
    ADD CONSTRAINT partitions_run_name_owner_key UNIQUE (run, name, owner);

ALTER TABLE ONLY perdure.past_spending
    ADD CONSTRAINT past_spending_pkey PRIMARY KEY (tenant, day, pipeline, model);

ALTER TABLE ONLY perdure.payloads
    ADD CONSTRAINT payloads_pkey PRIMARY KEY (run, hash);

ALTER TABLE ONLY perdure.pipelines
    ADD CONSTRAINT pipelines_pkey PRIMARY KEY (task_queue, name);

ALTER TABLE ONLY perdure.processes
    ADD CONSTRAINT processes_pkey PRIMARY KEY (id);

ALTER TABLE ONLY perdure.queued_runs
    ADD CONSTRAINT queued_runs_pkey PRIMARY KEY (run);

ALTER TABLE ONLY perdure.request_turns
    ADD CONSTRAINT request_turns_pkey PRIMARY KEY (run, "position");

ALTER TABLE ONLY perdure.requests
    ADD CONSTRAINT requests_pkey PRIMARY KEY (id);

ALTER TABLE ONLY perdure.resident_tasks
    ADD CONSTRAINT resident_tasks_pkey PRIMARY KEY (resident, number);

ALTER TABLE ONLY perdure.resident_tasks
    ADD CONSTRAINT resident_tasks_resident_id_key UNIQUE (resident, id);

ALTER TABLE ONLY perdure.resident_tasks
    ADD CONSTRAINT resident_tasks_run_key UNIQUE (run);

ALTER TABLE ONLY perdure.resident_triggers
    ADD CONSTRAINT resident_triggers_pkey PRIMARY KEY (resident, id);

ALTER TABLE ONLY perdure.residents
    ADD CONSTRAINT residents_pkey PRIMARY KEY (uid);

ALTER TABLE ONLY perdure.residents
    ADD CONSTRAINT residents_tenant_name_key UNIQUE (tenant, name);

ALTER TABLE ONLY perdure.restores
    ADD CONSTRAINT restores_pkey PRIMARY KEY (known_until);

ALTER TABLE ONLY perdure.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (uid);

ALTER TABLE ONLY perdure.runs
    ADD CONSTRAINT runs_tenant_id_key UNIQUE (tenant, id);

ALTER TABLE ONLY perdure.runs
    ADD CONSTRAINT runs_tenant_number_key UNIQUE (tenant, number);

ALTER TABLE ONLY perdure.schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (task_queue, id);

ALTER TABLE ONLY perdure.search_terms
    ADD CONSTRAINT search_terms_pkey PRIMARY KEY (tenant, listing, term, number);

ALTER TABLE ONLY perdure.secrets
    ADD CONSTRAINT secrets_pkey PRIMARY KEY (tenant, name);

ALTER TABLE ONLY perdure.spending
    ADD CONSTRAINT spending_pkey PRIMARY KEY (run, day, model);

ALTER TABLE ONLY perdure.tenant_limits
    ADD CONSTRAINT tenant_limits_pkey PRIMARY KEY (tenant);

ALTER TABLE ONLY perdure.tenant_salts
    ADD CONSTRAINT tenant_salts_pkey PRIMARY KEY (tenant);

ALTER TABLE ONLY perdure.tenants
    ADD CONSTRAINT tenants_pkey PRIMARY KEY (tenant);

ALTER TABLE ONLY perdure.tries
    ADD CONSTRAINT tries_pkey PRIMARY KEY (run, epoch, since, "position", function, key);

ALTER TABLE ONLY perdure.used_ids
    ADD CONSTRAINT used_ids_pkey PRIMARY KEY (hash);

ALTER TABLE ONLY perdure.vm_claims
    ADD CONSTRAINT vm_claims_pkey PRIMARY KEY (tenant, vm);

ALTER TABLE ONLY perdure.vms
    ADD CONSTRAINT vms_pkey PRIMARY KEY (tenant, id);

ALTER TABLE ONLY perdure.votes
    ADD CONSTRAINT votes_pkey PRIMARY KEY (run, request, voter);

ALTER TABLE ONLY perdure.waits
    ADD CONSTRAINT waits_pkey PRIMARY KEY (run, "position");

ALTER TABLE ONLY perdure.webhooks
    ADD CONSTRAINT webhooks_pkey PRIMARY KEY (id);

ALTER TABLE ONLY perdure.webhooks
    ADD CONSTRAINT webhooks_tenant_url_key UNIQUE (tenant, url);

CREATE INDEX cost_holds_tenant ON perdure.cost_holds USING btree (tenant);

CREATE INDEX debts_tenant ON perdure.debts USING btree (tenant);

CREATE INDEX deliveries_due ON perdure.deliveries USING btree (webhook, due_at);

CREATE INDEX deliveries_run ON perdure.deliveries USING btree (run);

CREATE INDEX erasures_cause ON perdure.erasures USING btree (cause) WHERE (cause IS NOT NULL);

CREATE INDEX erasures_recent ON perdure.erasures USING btree (finished_at);

CREATE INDEX erasures_tenant ON perdure.erasures USING btree (tenant, number);

CREATE INDEX file_holders_file ON perdure.file_holders USING btree (tenant, sha256);

CREATE INDEX files_uploaded ON perdure.files USING btree (tenant, wanted_until) WHERE (wanted_until IS NOT NULL);

CREATE INDEX gaps_run ON perdure.gaps USING btree (run);

CREATE INDEX labels_runs ON perdure.labels USING btree (tenant, name, value, number);

CREATE INDEX ledger_lost ON perdure.ledger USING btree (run, seq) WHERE (facts ? 'lost'::text);

CREATE INDEX ledger_position ON perdure.ledger USING btree (run, "position");

CREATE INDEX ledger_same_effect ON perdure.ledger USING btree (run, payload) WHERE (topic = 'effect'::text);

CREATE INDEX ledger_topic ON perdure.ledger USING btree (run, topic, seq) WHERE (topic IS NOT NULL);

CREATE INDEX leftovers_due ON perdure.leftovers USING btree (kind, due_at);

CREATE INDEX looks_tenant ON perdure.looks USING btree (tenant);

CREATE INDEX looks_unclaimed ON perdure.looks USING btree (client_until) WHERE (host IS NULL);

CREATE INDEX memories_embedded ON perdure.memories USING btree (tenant, scope, embedded) WHERE (status = 'active'::text);

CREATE INDEX memories_listed ON perdure.memories USING btree (tenant, number);

CREATE INDEX memories_merged ON perdure.memories USING btree (tenant, scope, subject) WHERE (status = 'merged'::text);

CREATE INDEX memories_run ON perdure.memories USING btree (run);

CREATE INDEX memories_tier ON perdure.memories USING btree (tenant, scope, tier, number) WHERE (status = ANY (ARRAY['active'::text, 'stale'::text]));

CREATE INDEX memories_watching ON perdure.memories USING btree (tenant) WHERE ((status = 'active'::text) AND (watches <> '{}'::jsonb));

CREATE INDEX memory_changes_at ON perdure.memory_changes USING btree (tenant, at);

CREATE INDEX memory_embeddings_scope ON perdure.memory_embeddings USING btree (tenant, scope, model);

CREATE INDEX memory_sources_source ON perdure.memory_sources USING btree (source);

CREATE INDEX memory_uses_run ON perdure.memory_uses USING btree (run);

CREATE UNIQUE INDEX one_current_key ON perdure.master_keys USING btree (is_current) WHERE is_current;

CREATE UNIQUE INDEX one_intent_for_each_effect ON perdure.ledger USING btree (run, "position", epoch) WHERE (topic = 'effect'::text);

CREATE UNIQUE INDEX one_record_for_each_subject ON perdure.memories USING btree (tenant, scope, subject) WHERE ((status = 'active'::text) AND (tier <> 'commitment'::text));

CREATE INDEX queued_runs_order ON perdure.queued_runs USING btree (tenant, number);

CREATE INDEX requests_in_order ON perdure.requests USING btree (tenant, number);

CREATE INDEX requests_inbox ON perdure.requests USING btree (tenant, number) WHERE (status = 'open'::text);

CREATE INDEX requests_run ON perdure.requests USING btree (run, status);

CREATE INDEX resident_queue ON perdure.resident_tasks USING btree (resident, number) WHERE (NOT finished);

CREATE INDEX runs_by_age ON perdure.runs USING btree (tenant, pipeline, created_at) WHERE (key IS NOT NULL);

CREATE INDEX runs_by_pipeline ON perdure.runs USING btree (tenant, pipeline, number);

CREATE INDEX runs_by_status ON perdure.runs USING btree (tenant, status, number);

CREATE INDEX runs_family ON perdure.runs USING btree (family) WHERE (family IS NOT NULL);

CREATE INDEX runs_under_way ON perdure.runs USING btree (tenant, task_queue, asleep) WHERE (status = 'running'::text);

CREATE INDEX search_terms_of ON perdure.search_terms USING btree (run, number, term);

CREATE INDEX spending_days ON perdure.spending USING btree (tenant, day);

CREATE INDEX starters_run ON perdure.starters USING btree (run);

CREATE INDEX starters_task ON perdure.starters USING btree (task) WHERE (run IS NULL);

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON perdure.ledger FOR EACH STATEMENT EXECUTE FUNCTION perdure.refuse_edit();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON perdure.partition_versions FOR EACH STATEMENT EXECUTE FUNCTION perdure.refuse_edit();

CREATE TRIGGER append_only BEFORE UPDATE ON perdure.payloads FOR EACH STATEMENT EXECUTE FUNCTION perdure.refuse_edit();

CREATE TRIGGER erase_clones AFTER INSERT ON perdure.erasures FOR EACH ROW EXECUTE FUNCTION perdure.erase_clones();

CREATE TRIGGER follow_entry AFTER INSERT ON perdure.ledger FOR EACH ROW EXECUTE FUNCTION perdure.follow_entry();

CREATE TRIGGER follow_memory AFTER INSERT OR UPDATE OF status ON perdure.memories FOR EACH ROW EXECUTE FUNCTION perdure.follow_memory();

CREATE TRIGGER follow_names AFTER INSERT ON perdure.requests FOR EACH ROW EXECUTE FUNCTION perdure.follow_names();

CREATE TRIGGER follow_names AFTER INSERT ON perdure.runs FOR EACH ROW EXECUTE FUNCTION perdure.follow_names();

CREATE TRIGGER follow_names AFTER INSERT OR UPDATE ON perdure.starters FOR EACH ROW EXECUTE FUNCTION perdure.follow_names();

CREATE TRIGGER keep_scope BEFORE INSERT ON perdure.memory_sources FOR EACH ROW EXECUTE FUNCTION perdure.keep_scope();

CREATE TRIGGER limit_open_runs AFTER INSERT ON perdure.runs FOR EACH ROW EXECUTE FUNCTION perdure.limit_open_runs();

CREATE TRIGGER live_run AFTER INSERT ON perdure.vms FOR EACH ROW EXECUTE FUNCTION perdure.refuse_erased_vm();

CREATE TRIGGER open_tenant BEFORE INSERT ON perdure.files FOR EACH ROW EXECUTE FUNCTION perdure.refuse_erased_tenant();

CREATE TRIGGER open_tenant BEFORE INSERT ON perdure.memories FOR EACH ROW EXECUTE FUNCTION perdure.refuse_erased_tenant();

CREATE TRIGGER open_tenant BEFORE INSERT ON perdure.oauth_values FOR EACH ROW EXECUTE FUNCTION perdure.refuse_erased_tenant();

CREATE TRIGGER open_tenant BEFORE INSERT ON perdure.residents FOR EACH ROW EXECUTE FUNCTION perdure.refuse_erased_tenant();

CREATE TRIGGER open_tenant BEFORE INSERT ON perdure.runs FOR EACH ROW EXECUTE FUNCTION perdure.refuse_erased_tenant();

CREATE TRIGGER open_tenant BEFORE INSERT ON perdure.secrets FOR EACH ROW EXECUTE FUNCTION perdure.refuse_erased_tenant();

CREATE TRIGGER open_tenant BEFORE INSERT ON perdure.tenant_limits FOR EACH ROW EXECUTE FUNCTION perdure.refuse_erased_tenant();

CREATE TRIGGER open_tenant BEFORE INSERT ON perdure.tenant_salts FOR EACH ROW EXECUTE FUNCTION perdure.refuse_erased_tenant();

CREATE TRIGGER open_tenant AFTER INSERT ON perdure.vms FOR EACH ROW EXECUTE FUNCTION perdure.refuse_erased_tenant();

CREATE TRIGGER refuse_used_id AFTER INSERT ON perdure.runs FOR EACH ROW EXECUTE FUNCTION perdure.refuse_used_id();

CREATE TRIGGER release_file AFTER DELETE ON perdure.file_holders FOR EACH ROW EXECUTE FUNCTION perdure.release_file();

ALTER TABLE ONLY perdure.api_tokens
    ADD CONSTRAINT api_tokens_tenant_fkey FOREIGN KEY (tenant) REFERENCES perdure.tenants(tenant) ON DELETE CASCADE;

ALTER TABLE ONLY perdure.console_sessions
    ADD CONSTRAINT console_sessions_token_fkey FOREIGN KEY (token) REFERENCES perdure.api_tokens(id) ON DELETE CASCADE;

ALTER TABLE ONLY perdure.debts
    ADD CONSTRAINT debts_run_fkey FOREIGN KEY (run) REFERENCES perdure.runs(uid);

ALTER TABLE ONLY perdure.deliveries
    ADD CONSTRAINT deliveries_webhook_fkey FOREIGN KEY (webhook) REFERENCES perdure.webhooks(id) ON DELETE CASCADE;

ALTER TABLE ONLY perdure.erasure_tasks
    ADD CONSTRAINT erasure_tasks_erasure_fkey FOREIGN KEY (erasure) REFERENCES perdure.erasures(number);

ALTER TABLE ONLY perdure.erasures
    ADD CONSTRAINT erasures_cause_fkey FOREIGN KEY (cause) REFERENCES perdure.erasures(number);

ALTER TABLE ONLY perdure.erasures
    ADD CONSTRAINT erasures_run_fkey FOREIGN KEY (run) REFERENCES perdure.runs(uid);

ALTER TABLE ONLY perdure.erasures
    ADD CONSTRAINT erasures_tenant_fkey FOREIGN KEY (tenant) REFERENCES perdure.tenants(tenant);

ALTER TABLE ONLY perdure.file_holders
    ADD CONSTRAINT file_holders_tenant_sha256_fkey FOREIGN KEY (tenant, sha256) REFERENCES perdure.files(tenant, sha256);

ALTER TABLE ONLY perdure.files
    ADD CONSTRAINT files_tenant_fkey FOREIGN KEY (tenant) REFERENCES perdure.tenants(tenant);

ALTER TABLE ONLY perdure.gaps
    ADD CONSTRAINT gaps_known_until_fkey FOREIGN KEY (known_until) REFERENCES perdure.restores(known_until);

ALTER TABLE ONLY perdure.labels
    ADD CONSTRAINT labels_run_fkey FOREIGN KEY (run) REFERENCES perdure.runs(uid);

ALTER TABLE ONLY perdure.look_messages
    ADD CONSTRAINT look_messages_look_fkey FOREIGN KEY (look) REFERENCES perdure.looks(id) ON DELETE CASCADE;

ALTER TABLE ONLY perdure.memories
    ADD CONSTRAINT memories_tenant_fkey FOREIGN KEY (tenant) REFERENCES perdure.tenants(tenant);

ALTER TABLE ONLY perdure.memory_changes
    ADD CONSTRAINT memory_changes_memory_fkey FOREIGN KEY (memory) REFERENCES perdure.memories(id) ON DELETE CASCADE;

ALTER TABLE ONLY perdure.memory_embeddings
    ADD CONSTRAINT memory_embeddings_memory_fkey FOREIGN KEY (memory) REFERENCES perdure.memories(id) ON DELETE CASCADE;

ALTER TABLE ONLY perdure.memory_sources
    ADD CONSTRAINT memory_sources_memory_fkey FOREIGN KEY (memory) REFERENCES perdure.memories(id) ON DELETE CASCADE;

ALTER TABLE ONLY perdure.memory_sources
    ADD CONSTRAINT memory_sources_source_fkey FOREIGN KEY (source) REFERENCES perdure.memories(id) ON DELETE CASCADE;

ALTER TABLE ONLY perdure.memory_uses
    ADD CONSTRAINT memory_uses_memory_fkey FOREIGN KEY (memory) REFERENCES perdure.memories(id) ON DELETE CASCADE;

ALTER TABLE ONLY perdure.oauth_values
    ADD CONSTRAINT oauth_values_tenant_fkey FOREIGN KEY (tenant) REFERENCES perdure.tenants(tenant);

ALTER TABLE ONLY perdure.partition_versions
    ADD CONSTRAINT only_the_owner_writes FOREIGN KEY (run, base, writer) REFERENCES perdure.partitions(run, name, owner);

ALTER TABLE ONLY perdure.partitions
    ADD CONSTRAINT partitions_run_fkey FOREIGN KEY (run) REFERENCES perdure.runs(uid);

ALTER TABLE ONLY perdure.queued_runs
    ADD CONSTRAINT queued_runs_run_fkey FOREIGN KEY (run) REFERENCES perdure.runs(uid);

ALTER TABLE ONLY perdure.requests
    ADD CONSTRAINT requests_run_fkey FOREIGN KEY (run) REFERENCES perdure.runs(uid);

ALTER TABLE ONLY perdure.resident_tasks
    ADD CONSTRAINT resident_tasks_resident_fkey FOREIGN KEY (resident) REFERENCES perdure.residents(uid) ON DELETE CASCADE;

ALTER TABLE ONLY perdure.resident_triggers
    ADD CONSTRAINT resident_triggers_resident_fkey FOREIGN KEY (resident) REFERENCES perdure.residents(uid) ON DELETE CASCADE;

ALTER TABLE ONLY perdure.residents
    ADD CONSTRAINT residents_tenant_fkey FOREIGN KEY (tenant) REFERENCES perdure.tenants(tenant);

ALTER TABLE ONLY perdure.runs
    ADD CONSTRAINT runs_tenant_fkey FOREIGN KEY (tenant) REFERENCES perdure.tenants(tenant);

ALTER TABLE ONLY perdure.secrets
    ADD CONSTRAINT secrets_tenant_fkey FOREIGN KEY (tenant) REFERENCES perdure.tenants(tenant);

ALTER TABLE ONLY perdure.starters
    ADD CONSTRAINT starters_run_fkey FOREIGN KEY (run) REFERENCES perdure.runs(uid);

ALTER TABLE ONLY perdure.tenant_limits
    ADD CONSTRAINT tenant_limits_tenant_fkey FOREIGN KEY (tenant) REFERENCES perdure.tenants(tenant);

ALTER TABLE ONLY perdure.tenant_salts
    ADD CONSTRAINT tenant_salts_tenant_fkey FOREIGN KEY (tenant) REFERENCES perdure.tenants(tenant);

ALTER TABLE ONLY perdure.votes
    ADD CONSTRAINT votes_run_fkey FOREIGN KEY (run) REFERENCES perdure.runs(uid);

ALTER TABLE ONLY perdure.waits
    ADD CONSTRAINT waits_run_fkey FOREIGN KEY (run) REFERENCES perdure.runs(uid);

ALTER TABLE ONLY perdure.webhooks
    ADD CONSTRAINT webhooks_tenant_fkey FOREIGN KEY (tenant) REFERENCES perdure.tenants(tenant) ON DELETE CASCADE;

ALTER TABLE perdure.api_tokens ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.console_sessions ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.cost_holds ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.debts ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.deliveries ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.drafts ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.erasure_tasks ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.erasures ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.file_holders ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.files ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.gaps ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.labels ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.ledger ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.leftovers ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.look_messages ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.looks ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.memories ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.memory_changes ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.memory_embeddings ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.memory_sources ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.memory_terms ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.memory_uses ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.oauth_values ENABLE ROW LEVEL SECURITY;

CREATE POLICY own_tenant ON perdure.api_tokens USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.console_sessions USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.cost_holds USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.debts USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.deliveries USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.drafts USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.erasure_tasks USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.erasures USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.file_holders USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.files USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.gaps USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.labels USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.ledger USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.leftovers USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.look_messages USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.looks USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.memories USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.memory_changes USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.memory_embeddings USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.memory_sources USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.memory_terms USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.memory_uses USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.oauth_values USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.partition_versions USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.partitions USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.past_spending USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.payloads USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.queued_runs USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.request_turns USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.requests USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.resident_tasks USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.resident_triggers USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.residents USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.runs USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.search_terms USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.secrets USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.spending USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.starters USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.tenant_limits USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.tenant_salts USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.tries USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.vm_claims USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.vms USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.votes USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.waits USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.webhooks USING ((tenant = perdure.current_tenant()));

ALTER TABLE perdure.partition_versions ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.partitions ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.past_spending ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.payloads ENABLE ROW LEVEL SECURITY;

CREATE POLICY pending ON perdure.erasure_tasks FOR SELECT USING ((perdure.current_tenant() = ''::text));

CREATE POLICY pending ON perdure.erasures FOR SELECT USING ((perdure.current_tenant() = ''::text));

CREATE POLICY pending ON perdure.leftovers FOR SELECT USING ((perdure.current_tenant() = ''::text));

CREATE POLICY pending ON perdure.looks FOR SELECT USING ((perdure.current_tenant() = ''::text));

CREATE POLICY pending ON perdure.queued_runs FOR SELECT USING ((perdure.current_tenant() = ''::text));

ALTER TABLE perdure.queued_runs ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.request_turns ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.requests ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.resident_tasks ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.resident_triggers ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.residents ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.runs ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.search_terms ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.secrets ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.spending ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.starters ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.tenant_limits ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.tenant_salts ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.tries ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.vm_claims ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.vms ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.votes ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.waits ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.webhooks ENABLE ROW LEVEL SECURITY;

GRANT USAGE ON SCHEMA perdure TO perdure_worker;

GRANT SELECT ON TABLE perdure.ledger TO perdure_worker;

GRANT SELECT ON TABLE perdure.runs TO perdure_worker;

GRANT INSERT(tenant) ON TABLE perdure.runs TO perdure_worker;

GRANT INSERT(id) ON TABLE perdure.runs TO perdure_worker;

GRANT INSERT(pipeline) ON TABLE perdure.runs TO perdure_worker;

GRANT INSERT(task_queue) ON TABLE perdure.runs TO perdure_worker;

GRANT INSERT(key) ON TABLE perdure.runs TO perdure_worker;

GRANT UPDATE(asleep) ON TABLE perdure.runs TO perdure_worker;

GRANT SELECT ON TABLE perdure.requests TO perdure_worker;

GRANT SELECT,INSERT,DELETE ON TABLE perdure.api_tokens TO perdure_worker;

GRANT SELECT,INSERT,DELETE ON TABLE perdure.console_sessions TO perdure_worker;

GRANT SELECT,INSERT,DELETE ON TABLE perdure.cost_holds TO perdure_worker;

GRANT SELECT ON TABLE perdure.debts TO perdure_worker;

GRANT UPDATE(looked) ON TABLE perdure.debts TO perdure_worker;

GRANT SELECT,DELETE ON TABLE perdure.deliveries TO perdure_worker;

GRANT UPDATE(attempts) ON TABLE perdure.deliveries TO perdure_worker;

GRANT UPDATE(due_at) ON TABLE perdure.deliveries TO perdure_worker;

GRANT UPDATE(last_error) ON TABLE perdure.deliveries TO perdure_worker;

GRANT SELECT,INSERT,DELETE ON TABLE perdure.drafts TO perdure_worker;

GRANT SELECT ON TABLE perdure.erasure_exemptions TO perdure_worker;

GRANT SELECT,INSERT ON TABLE perdure.erasure_tasks TO perdure_worker;

GRANT UPDATE(found) ON TABLE perdure.erasure_tasks TO perdure_worker;

GRANT SELECT ON TABLE perdure.erasures TO perdure_worker;

GRANT UPDATE(touched_at) ON TABLE perdure.erasures TO perdure_worker;

GRANT UPDATE(cause) ON TABLE perdure.erasures TO perdure_worker;

GRANT UPDATE(memories) ON TABLE perdure.erasures TO perdure_worker;

GRANT SELECT,INSERT ON TABLE perdure.file_holders TO perdure_worker;

GRANT SELECT,INSERT,DELETE ON TABLE perdure.files TO perdure_worker;

GRANT UPDATE(wanted_until) ON TABLE perdure.files TO perdure_worker;

GRANT SELECT,INSERT ON TABLE perdure.gaps TO perdure_worker;

GRANT SELECT ON TABLE perdure.grants TO perdure_worker;

GRANT SELECT,INSERT ON TABLE perdure.labels TO perdure_worker;

GRANT SELECT ON TABLE perdure.leftovers TO perdure_worker;

GRANT UPDATE(due_at) ON TABLE perdure.leftovers TO perdure_worker;

GRANT SELECT,INSERT,DELETE ON TABLE perdure.look_messages TO perdure_worker;

GRANT SELECT,INSERT,DELETE,UPDATE ON TABLE perdure.looks TO perdure_worker;

GRANT SELECT,INSERT ON TABLE perdure.master_keys TO perdure_worker;

GRANT UPDATE(is_current) ON TABLE perdure.master_keys TO perdure_worker;

GRANT SELECT,INSERT ON TABLE perdure.memories TO perdure_worker;

GRANT UPDATE(status) ON TABLE perdure.memories TO perdure_worker;

GRANT UPDATE(successor) ON TABLE perdure.memories TO perdure_worker;

GRANT UPDATE(embedded) ON TABLE perdure.memories TO perdure_worker;

GRANT UPDATE(spared) ON TABLE perdure.memories TO perdure_worker;

GRANT SELECT,INSERT ON TABLE perdure.memory_changes TO perdure_worker;

GRANT SELECT,INSERT,UPDATE ON TABLE perdure.memory_embeddings TO perdure_worker;

GRANT SELECT,INSERT ON TABLE perdure.memory_sources TO perdure_worker;

GRANT SELECT,INSERT,DELETE ON TABLE perdure.memory_terms TO perdure_worker;

GRANT SELECT ON TABLE perdure.memory_uses TO perdure_worker;

GRANT SELECT ON TABLE perdure.migrations TO perdure_worker;

GRANT SELECT,INSERT,DELETE,UPDATE ON TABLE perdure.oauth_values TO perdure_worker;

GRANT SELECT ON TABLE perdure.partition_versions TO perdure_worker;

GRANT SELECT ON TABLE perdure.partitions TO perdure_worker;

GRANT SELECT ON TABLE perdure.past_spending TO perdure_worker;

GRANT SELECT,INSERT ON TABLE perdure.payloads TO perdure_worker;

GRANT SELECT,INSERT,UPDATE ON TABLE perdure.pipelines TO perdure_worker;

GRANT SELECT,INSERT,DELETE,UPDATE ON TABLE perdure.processes TO perdure_worker;

GRANT SELECT,INSERT,DELETE,UPDATE ON TABLE perdure.queued_runs TO perdure_worker;

GRANT SELECT,INSERT,DELETE ON TABLE perdure.request_turns TO perdure_worker;

GRANT SELECT,INSERT,UPDATE ON TABLE perdure.resident_tasks TO perdure_worker;

GRANT SELECT,INSERT,DELETE,UPDATE ON TABLE perdure.resident_triggers TO perdure_worker;

GRANT SELECT,INSERT,UPDATE ON TABLE perdure.residents TO perdure_worker;

GRANT SELECT,INSERT ON TABLE perdure.restores TO perdure_worker;

GRANT UPDATE(finished_at) ON TABLE perdure.restores TO perdure_worker;

GRANT SELECT,INSERT,DELETE,UPDATE ON TABLE perdure.schedules TO perdure_worker;

GRANT SELECT,INSERT ON TABLE perdure.search_terms TO perdure_worker;

GRANT SELECT,INSERT,DELETE,UPDATE ON TABLE perdure.secrets TO perdure_worker;

GRANT SELECT ON TABLE perdure.spending TO perdure_worker;

GRANT SELECT,INSERT ON TABLE perdure.starters TO perdure_worker;

GRANT UPDATE(run) ON TABLE perdure.starters TO perdure_worker;

GRANT SELECT,INSERT,UPDATE ON TABLE perdure.tenant_limits TO perdure_worker;

GRANT SELECT,INSERT ON TABLE perdure.tenant_salts TO perdure_worker;

GRANT UPDATE(salt) ON TABLE perdure.tenant_salts TO perdure_worker;

GRANT UPDATE(key_id) ON TABLE perdure.tenant_salts TO perdure_worker;

GRANT UPDATE(sealed) ON TABLE perdure.tenant_salts TO perdure_worker;

GRANT SELECT,INSERT ON TABLE perdure.tenants TO perdure_worker;

GRANT SELECT,INSERT,DELETE,UPDATE ON TABLE perdure.tries TO perdure_worker;

GRANT SELECT,INSERT ON TABLE perdure.used_ids TO perdure_worker;

GRANT SELECT,INSERT,DELETE,UPDATE ON TABLE perdure.vm_claims TO perdure_worker;

GRANT SELECT,INSERT,UPDATE ON TABLE perdure.vms TO perdure_worker;

GRANT SELECT ON TABLE perdure.votes TO perdure_worker;

GRANT SELECT ON TABLE perdure.waits TO perdure_worker;

GRANT SELECT,INSERT,DELETE ON TABLE perdure.webhooks TO perdure_worker;
