-- Tenants' limits and secrets, and erasure. Error code PD008: the tenant may not do this.

ALTER TABLE tenants
    ADD erased_at timestamptz,
    -- Counts withdrawals of what was granted. Temporal holds a copy, which shows up a restored database.
    ADD revision bigint NOT NULL DEFAULT 0;

-- Null is no limit.
CREATE TABLE tenant_limits (
    tenant text PRIMARY KEY REFERENCES tenants,
    open_runs bigint CHECK (open_runs >= 0),
    active_runs bigint CHECK (active_runs >= 0),
    tokens_per_day bigint CHECK (tokens_per_day >= 0),
    requests_per_minute bigint CHECK (requests_per_minute > 0),
    vms bigint CHECK (vms >= 0),
    allow_tools text[],
    deny_tools text[] NOT NULL DEFAULT '{}',
    own_model_key boolean NOT NULL DEFAULT false,
    -- The tokens spent on that UTC day.
    day date,
    tokens bigint NOT NULL DEFAULT 0,
    -- When the model requests allowed so far would have ended, had they come evenly.
    requests_until timestamptz NOT NULL DEFAULT '-infinity'
) WITH (fillfactor = 50);

CREATE TABLE secrets (
    tenant text REFERENCES tenants,
    name text,
    sealed bytea NOT NULL,
    set_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, name)
);

-- Runs that `active_runs` holds back. A row stays until its run has opened.
CREATE TABLE queued_runs (
    run uuid PRIMARY KEY REFERENCES runs,
    tenant text NOT NULL,
    number bigint NOT NULL,
    admitted_at timestamptz
);
CREATE INDEX queued_runs_order ON queued_runs (tenant, number);

-- The time at which a model call that `requests_per_minute` holds back has its turn.
CREATE TABLE request_turns (
    run uuid,
    position text,
    tenant text NOT NULL,
    at timestamptz NOT NULL,
    PRIMARY KEY (run, position)
);

-- A VM that was allowed to start. It counts as running until its host next reports on it.
CREATE TABLE vm_claims (
    tenant text,
    vm text,
    at timestamptz NOT NULL,
    PRIMARY KEY (tenant, vm)
);

-- Tombstones and receipts. With no run, the whole tenant was erased.
CREATE TABLE erasures (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant text NOT NULL REFERENCES tenants,
    run uuid UNIQUE REFERENCES runs,
    begun_at timestamptz NOT NULL DEFAULT now(),
    -- Whoever is carrying it out keeps this fresh. Once it is stale, a worker takes over.
    touched_at timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz,
    -- The erasure that reached this run through a memory record.
    cause bigint REFERENCES erasures,
    runs bigint NOT NULL DEFAULT 0,
    memories bigint NOT NULL DEFAULT 0,
    rows bigint NOT NULL DEFAULT 0,
    histories bigint NOT NULL DEFAULT 0,
    vms bigint NOT NULL DEFAULT 0,
    snapshot_bytes bigint NOT NULL DEFAULT 0
);
CREATE INDEX erasures_recent ON erasures (finished_at);
CREATE INDEX erasures_cause ON erasures (cause) WHERE cause IS NOT NULL;
CREATE INDEX erasures_tenant ON erasures (tenant, number);

-- What an erasure has yet to remove outside PostgreSQL.
CREATE TABLE erasure_tasks (
    erasure bigint REFERENCES erasures,
    tenant text NOT NULL,
    kind text CHECK (kind IN ('workflow', 'vm', 'store')),
    -- A workflow's id, a VM's id, or '' for all snapshots.
    name text,
    -- The host that last held the VM.
    host text,
    -- The histories seen under a workflow id, kept here so that a crash does not lose the count.
    found bigint NOT NULL DEFAULT 0,
    since timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (erasure, kind, name)
);

-- Erasure empties every table that has a `tenant` column, or for a run a `run` column, but for these.
CREATE TABLE erasure_exemptions (
    relation text,
    scope text CHECK (scope IN ('run', 'tenant')),
    PRIMARY KEY (relation, scope)
);
INSERT INTO erasure_exemptions
SELECT relation, scope
FROM unnest(ARRAY['tenants', 'runs', 'ledger', 'partitions', 'partition_versions', 'erasures', 'erasure_tasks']) relation,
    unnest(ARRAY['run', 'tenant']) scope;

CALL isolate_tenants('tenant_limits');
CALL isolate_tenants('secrets');
CALL isolate_tenants('queued_runs');
CALL isolate_tenants('request_turns');
CALL isolate_tenants('vm_claims');
CALL isolate_tenants('erasures');
CALL isolate_tenants('erasure_tasks');

-- A connection that acts for no tenant can see which of them have work for a worker.
CREATE POLICY pending ON queued_runs FOR SELECT USING (current_tenant() = '');
CREATE POLICY pending ON erasure_tasks FOR SELECT USING (current_tenant() = '');
CREATE POLICY pending ON erasures FOR SELECT USING (current_tenant() = '');

INSERT INTO grants VALUES
    ('tenant_limits', 'INSERT, UPDATE'),
    ('secrets', 'INSERT, UPDATE, DELETE'),
    ('queued_runs', 'INSERT, UPDATE, DELETE'),
    ('request_turns', 'INSERT, DELETE'),
    ('vm_claims', 'INSERT, UPDATE, DELETE'),
    ('erasures', 'UPDATE (touched_at, cause, memories)'),
    ('erasure_tasks', 'INSERT, UPDATE (found)');

-- Every write that it guards shares a lock that erasure takes alone, so none can slip in behind.
CREATE FUNCTION refuse_erased_tenant() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(1, hashtext(NEW.tenant));
    IF EXISTS (SELECT FROM tenants WHERE tenant = NEW.tenant AND erased_at IS NOT NULL) THEN
        RAISE EXCEPTION 'The tenant ''%'' was erased. `perdure tenant reopen %` lets it start afresh.',
            NEW.tenant, NEW.tenant USING ERRCODE = 'PD008';
    END IF;
    RETURN NEW;
END $$;

CREATE TRIGGER open_tenant BEFORE INSERT ON runs FOR EACH ROW EXECUTE FUNCTION refuse_erased_tenant();
CREATE TRIGGER open_tenant BEFORE INSERT ON tenant_limits FOR EACH ROW EXECUTE FUNCTION refuse_erased_tenant();
CREATE TRIGGER open_tenant BEFORE INSERT ON secrets FOR EACH ROW EXECUTE FUNCTION refuse_erased_tenant();
CREATE TRIGGER open_tenant BEFORE INSERT ON tenant_salts FOR EACH ROW EXECUTE FUNCTION refuse_erased_tenant();
-- After, so that a lease which exists can still be taken in order to release its VM.
CREATE TRIGGER open_tenant AFTER INSERT ON vms FOR EACH ROW EXECUTE FUNCTION refuse_erased_tenant();

CREATE FUNCTION refuse_erased_vm() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = perdure, pg_temp AS $$
DECLARE
    v_run text := substring(NEW.id FROM '^([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})/');
BEGIN
    IF (SELECT key IS NULL FROM runs WHERE uid = v_run::uuid FOR SHARE) THEN
        RAISE EXCEPTION 'the run is erased' USING ERRCODE = 'PD005';
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER live_run AFTER INSERT ON vms FOR EACH ROW EXECUTE FUNCTION refuse_erased_vm();

-- After the insert, so that repeating a start is never refused.
CREATE FUNCTION limit_open_runs() RETURNS trigger LANGUAGE plpgsql AS $$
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

CREATE TRIGGER limit_open_runs AFTER INSERT ON runs FOR EACH ROW EXECUTE FUNCTION limit_open_runs();

CREATE FUNCTION count_tokens() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    v_day date := (NEW.at AT TIME ZONE 'UTC')::date;
BEGIN
    UPDATE tenant_limits SET day = greatest(day, v_day),
        tokens = CASE WHEN day >= v_day THEN tokens ELSE 0 END + (NEW.facts->>'tokens')::bigint
    WHERE tenant = NEW.tenant AND tokens_per_day IS NOT NULL AND is_own(NEW.run, NEW.seq);
    RETURN NULL;
END $$;

CREATE TRIGGER count_tokens AFTER INSERT ON ledger FOR EACH ROW
    WHEN (NEW.facts ? 'tokens') EXECUTE FUNCTION count_tokens();

CREATE FUNCTION raise_revision(p_least bigint) RETURNS bigint
LANGUAGE sql SECURITY DEFINER SET search_path = perdure, pg_temp AS $$
    UPDATE tenants SET revision = greatest(revision + 1, p_least) WHERE tenant = current_tenant() RETURNING revision
$$;

CREATE FUNCTION tables_with(p_column name) RETURNS SETOF name LANGUAGE sql STABLE AS $$
    SELECT relname FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
    WHERE relnamespace = 'perdure'::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition
        AND attname = p_column AND NOT attisdropped
$$;

-- Deletes the tenant's rows, or one run's. It is one statement, so foreign keys set no order.
CREATE FUNCTION delete_rows(p_run uuid, p_spared name[]) RETURNS bigint LANGUAGE plpgsql AS $$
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

-- The part of an erasure that is PostgreSQL's, in one transaction, and the list of what is left.
-- With no run, it erases the connection's tenant. Called again, it returns the same erasure.
CREATE FUNCTION begin_erasure(p_run uuid) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = perdure, pg_temp AS $$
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
END $$;

CREATE FUNCTION finish_erasure_task(p_erasure bigint, p_kind text, p_name text, p_bytes bigint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = perdure, pg_temp AS $$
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

-- Closes an erasure that has no task left. It deletes once more, for what was spared or came late.
CREATE FUNCTION finish_erasure(p_erasure bigint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = perdure, pg_temp AS $$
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

CREATE FUNCTION reopen_tenant() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = perdure, pg_temp AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1, hashtext(current_tenant()));
    IF EXISTS (SELECT FROM erasures WHERE tenant = current_tenant() AND run IS NULL AND finished_at IS NULL) THEN
        RAISE EXCEPTION 'The tenant ''%'' is still being erased.', current_tenant() USING ERRCODE = 'PD008';
    END IF;
    UPDATE tenants SET erased_at = NULL WHERE tenant = current_tenant();
END $$;
