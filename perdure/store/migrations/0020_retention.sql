-- Retention: an ended run is deleted whole once it has been kept for long enough.

-- A column of its own, which a worker of an older release leaves alone.
ALTER TABLE pipelines ADD keep interval;
ALTER TABLE tenant_limits ADD keep_days bigint CHECK (keep_days > 0);

-- `updated_at` decides, but an index on it would slow every append. It is never before `created_at`.
CREATE INDEX runs_by_age ON runs (tenant, pipeline, created_at) WHERE key IS NOT NULL;
CREATE INDEX deliveries_run ON deliveries (run);
CREATE INDEX memory_uses_run ON memory_uses (run);

-- The ids of runs that are gone, as hashes. To start one again would repeat its effects under new keys.
CREATE TABLE used_ids (
    hash uuid PRIMARY KEY
);

CREATE FUNCTION id_hash(p_tenant text, p_id text) RETURNS uuid LANGUAGE sql IMMUTABLE
    RETURN encode(substr(sha256(convert_to(p_tenant || ':' || p_id, 'UTF8')), 1, 16), 'hex')::uuid;

-- After the insert, which waits for a transaction that is deleting a run of the same id.
CREATE FUNCTION refuse_used_id() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM used_ids WHERE hash = id_hash(NEW.tenant, NEW.id)) THEN
        RAISE EXCEPTION 'That id belonged to a run that is no longer kept, and can''t be used again.'
            USING ERRCODE = 'PD008';
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER refuse_used_id AFTER INSERT ON runs FOR EACH ROW EXECUTE FUNCTION refuse_used_id();

-- What the deleted runs had spent.
CREATE TABLE past_spending (
    tenant text,
    day date,
    pipeline text,
    model text,
    calls bigint NOT NULL,
    unpriced_calls bigint NOT NULL,
    prompt_tokens bigint NOT NULL,
    cached_tokens bigint NOT NULL,
    completion_tokens bigint NOT NULL,
    thinking_tokens bigint NOT NULL,
    cost numeric NOT NULL,
    PRIMARY KEY (tenant, day, pipeline, model)
);

-- What a deleted run or resident has left outside PostgreSQL: a workflow's histories, or a VM.
CREATE TABLE leftovers (
    tenant text,
    kind text CHECK (kind IN ('workflow', 'resident', 'vm')),
    name text,
    -- The host that last held the VM.
    host text,
    since timestamptz NOT NULL DEFAULT clock_timestamp(),
    -- Whoever takes it moves this on, so that others leave it alone for a while.
    due_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, kind, name)
);
CREATE INDEX leftovers_due ON leftovers (kind, due_at);

CALL isolate_tenants('past_spending');
CALL isolate_tenants('leftovers');
CREATE POLICY pending ON leftovers FOR SELECT USING (current_tenant() = '');
INSERT INTO grants VALUES ('leftovers', 'UPDATE (due_at)');
INSERT INTO erasure_exemptions VALUES ('leftovers', 'tenant');

-- As before, but expire_runs() may delete a run whole. Workers have no right to delete from these tables.
CREATE OR REPLACE FUNCTION refuse_edit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' AND current_setting('perdure.expiring', true) = 'on' THEN
        RETURN NULL;
    END IF;
    RAISE EXCEPTION '% is append-only', TG_TABLE_NAME USING ERRCODE = 'PD007';
END $$;

-- How long the current tenant keeps the ended runs of a pipeline. Null is for ever.
CREATE FUNCTION kept_for(p_task_queue text, p_pipeline text) RETURNS interval LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN coalesce(
        (SELECT keep FROM pipelines WHERE task_queue = p_task_queue AND name = p_pipeline),
        (SELECT keep_days * interval '24 hours' FROM tenant_limits WHERE tenant = current_tenant()));
END $$;

-- Whether a run's time is up and nothing is open. A run and its forks read each other, so they go together.
CREATE FUNCTION has_expired(p_run uuid, p_keep interval) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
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

CREATE FUNCTION delete_runs(p_runs uuid[]) RETURNS void LANGUAGE plpgsql AS $$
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
END $$;

-- Deletes about p_most of the current tenant's runs that have expired, and returns how many.
CREATE FUNCTION expire_runs(p_task_queue text, p_most integer) RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER SET search_path = perdure, pg_temp AS $$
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

CREATE FUNCTION finish_leftover(p_kind text, p_name text, p_since timestamptz) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = perdure, pg_temp AS $$
BEGIN
    DELETE FROM leftovers WHERE tenant = current_tenant() AND kind = p_kind AND name = p_name AND since = p_since;
    IF FOUND AND p_kind = 'vm' THEN
        DELETE FROM vms WHERE tenant = current_tenant() AND id = p_name;
    END IF;
END $$;

-- Deletes a resident with its queue and triggers. The caller erases its runs and its memory.
CREATE FUNCTION delete_resident(p_resident uuid) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = perdure, pg_temp AS $$
BEGIN
    INSERT INTO leftovers (tenant, kind, name, host)
    SELECT tenant, 'resident', workflow_id, NULL FROM residents WHERE uid = p_resident AND tenant = current_tenant()
    UNION ALL SELECT tenant, 'vm', id, host FROM vms WHERE tenant = current_tenant() AND id ^@ (p_resident || '/')
    ON CONFLICT (tenant, kind, name) DO UPDATE SET since = excluded.since, due_at = excluded.due_at;
    DELETE FROM starters WHERE tenant = current_tenant() AND run IS NULL AND task ^@ (p_resident || '/');
    DELETE FROM residents WHERE uid = p_resident AND tenant = current_tenant();
END $$;
