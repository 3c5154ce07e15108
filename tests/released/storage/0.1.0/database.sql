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
        INSERT INTO payloads VALUES (p_run, r.tenant, p_hashes[i], p_bodies[i]) ON CONFLICT DO NOTHING;
    END LOOP;
    o_head := r.head;
    o_at := clock_timestamp();
    o_epoch := r.epoch;
    FOR e IN SELECT jsonb_array_elements(p_entries) LOOP
        IF r.cancelling AND e->>'kind' IN ('intent', 'retry') AND NOT (e->>'position') ^@ '!' THEN
            RAISE EXCEPTION 'the run is being cancelled' USING ERRCODE = 'PD001';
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

ALTER FUNCTION perdure.append(p_run uuid, p_epoch integer, p_position text, p_after bigint, p_clock bigint, p_entries jsonb, p_hashes bytea[], p_bodies bytea[], OUT o_head bigint, OUT o_at timestamp with time zone, OUT o_epoch integer) OWNER TO perdure_owner;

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

CREATE FUNCTION perdure.count_tokens() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_day date := (NEW.at AT TIME ZONE 'UTC')::date;
BEGIN
    UPDATE tenant_limits SET day = greatest(day, v_day),
        tokens = CASE WHEN day >= v_day THEN tokens ELSE 0 END + (NEW.facts->>'tokens')::bigint
    WHERE tenant = NEW.tenant AND tokens_per_day IS NOT NULL AND is_own(NEW.run, NEW.seq);
    RETURN NULL;
END $$;

ALTER FUNCTION perdure.count_tokens() OWNER TO perdure_owner;

CREATE FUNCTION perdure.current_tenant() RETURNS text
    LANGUAGE sql STABLE
    RETURN current_setting('perdure.tenant'::text, true);

ALTER FUNCTION perdure.current_tenant() OWNER TO perdure_owner;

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

CREATE FUNCTION perdure.follow_recall() RETURNS trigger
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

ALTER FUNCTION perdure.follow_recall() OWNER TO perdure_owner;

CREATE FUNCTION perdure.follow_request() RETURNS trigger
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
            NEW.at + make_interval(secs => (NEW.facts->>'expires')::double precision)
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

ALTER FUNCTION perdure.follow_request() OWNER TO perdure_owner;

CREATE FUNCTION perdure.follow_run() RETURNS trigger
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

ALTER FUNCTION perdure.follow_run() OWNER TO perdure_owner;

CREATE FUNCTION perdure.follow_wait() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    DELETE FROM waits WHERE run = NEW.run AND position = NEW.position;
    IF NEW.kind <> 'continued' AND is_own(NEW.run, NEW.seq) THEN
        INSERT INTO waits VALUES (NEW.run, NEW.tenant, NEW.position, NEW.seq, NEW.kind = 'blocked');
    END IF;
    RETURN NULL;
END $$;

ALTER FUNCTION perdure.follow_wait() OWNER TO perdure_owner;

CREATE FUNCTION perdure.follow_write() RETURNS trigger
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

ALTER FUNCTION perdure.follow_write() OWNER TO perdure_owner;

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

SET default_tablespace = '';

SET default_table_access_method = heap;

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
    CONSTRAINT runs_key_check CHECK ((length(key) = 32)),
    CONSTRAINT runs_status_check CHECK ((status = ANY (ARRAY['running'::text, 'completed'::text, 'rejected'::text, 'failed'::text, 'cancelled'::text])))
)
WITH (fillfactor='70');

ALTER TABLE ONLY perdure.runs FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.runs OWNER TO perdure_owner;

CREATE FUNCTION perdure.is_own(p_run uuid, p_seq bigint) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN (SELECT (is_own.p_seq > runs.inherited) FROM perdure.runs WHERE (runs.uid = is_own.p_run));

ALTER FUNCTION perdure.is_own(p_run uuid, p_seq bigint) OWNER TO perdure_owner;

CREATE PROCEDURE perdure.isolate_tenants(IN relation regclass)
    LANGUAGE plpgsql
    AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', relation);
    EXECUTE format('CREATE POLICY own_tenant ON %s USING (tenant = perdure.current_tenant())', relation);
END $$;

ALTER PROCEDURE perdure.isolate_tenants(IN relation regclass) OWNER TO perdure_owner;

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

CREATE FUNCTION perdure.queue_deliveries() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
    v_event text := CASE NEW.kind WHEN 'request' THEN 'request.opened' ELSE 'run.ended' END;
    v_webhook text;
BEGIN
    -- The lock keeps a webhook that is being removed from failing the run's own transaction.
    FOR v_webhook IN
        SELECT id FROM webhooks WHERE tenant = NEW.tenant AND v_event = ANY(events) AND is_own(NEW.run, NEW.seq)
        FOR KEY SHARE
    LOOP
        INSERT INTO deliveries (tenant, webhook, event, run, seq)
        VALUES (NEW.tenant, v_webhook, v_event, NEW.run, NEW.seq);
        PERFORM pg_notify('perdure_deliveries', NEW.tenant || ' ' || v_webhook);
    END LOOP;
    RETURN NULL;
END $$;

ALTER FUNCTION perdure.queue_deliveries() OWNER TO perdure_owner;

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

CREATE FUNCTION perdure.scope_within(p_inner text, p_outer text) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN ((p_outer = '/'::text) OR ((p_inner || '/'::text) ^@ (p_outer || '/'::text)));

ALTER FUNCTION perdure.scope_within(p_inner text, p_outer text) OWNER TO perdure_owner;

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
    expires_at timestamp with time zone
);

ALTER TABLE ONLY perdure.api_tokens FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.api_tokens OWNER TO perdure_owner;

CREATE TABLE perdure.console_sessions (
    hash bytea NOT NULL,
    tenant text NOT NULL,
    token text NOT NULL,
    expires_at timestamp with time zone NOT NULL
);

ALTER TABLE ONLY perdure.console_sessions FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.console_sessions OWNER TO perdure_owner;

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

CREATE TABLE perdure.grants (
    relation text NOT NULL,
    privileges text NOT NULL
);

ALTER TABLE perdure.grants OWNER TO perdure_owner;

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

CREATE TABLE perdure.payloads (
    run uuid NOT NULL,
    tenant text NOT NULL,
    hash bytea NOT NULL,
    body bytea NOT NULL
);
ALTER TABLE ONLY perdure.payloads ALTER COLUMN body SET STORAGE MAIN;

ALTER TABLE ONLY perdure.payloads FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.payloads OWNER TO perdure_owner;

CREATE TABLE perdure.pipelines (
    task_queue text NOT NULL,
    name text NOT NULL,
    description bytea NOT NULL,
    deployed_at timestamp with time zone DEFAULT now() NOT NULL
);

ALTER TABLE perdure.pipelines OWNER TO perdure_owner;

CREATE TABLE perdure.queued_runs (
    run uuid NOT NULL,
    tenant text NOT NULL,
    number bigint NOT NULL,
    admitted_at timestamp with time zone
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

CREATE TABLE perdure.requests (
    id text NOT NULL,
    tenant text NOT NULL,
    number bigint NOT NULL,
    run uuid NOT NULL,
    seq bigint NOT NULL,
    kind text NOT NULL,
    status text DEFAULT 'open'::text NOT NULL,
    expires_at timestamp with time zone,
    CONSTRAINT requests_status_check CHECK ((status = ANY (ARRAY['open'::text, 'approved'::text, 'rejected'::text, 'resolved'::text, 'used'::text, 'expired'::text, 'void'::text])))
);

ALTER TABLE ONLY perdure.requests FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.requests OWNER TO perdure_owner;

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

ALTER TABLE perdure.runs ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME perdure.runs_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE perdure.secrets (
    tenant text NOT NULL,
    name text NOT NULL,
    sealed bytea NOT NULL,
    set_at timestamp with time zone DEFAULT now() NOT NULL
);

ALTER TABLE ONLY perdure.secrets FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.secrets OWNER TO perdure_owner;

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
    CONSTRAINT tenant_limits_active_runs_check CHECK ((active_runs >= 0)),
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
    salt bytea NOT NULL,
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
    url text NOT NULL,
    events text[] NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);

ALTER TABLE ONLY perdure.webhooks FORCE ROW LEVEL SECURITY;

ALTER TABLE perdure.webhooks OWNER TO perdure_owner;

COPY perdure.api_tokens (id, tenant, hash, name, roles, created_at, expires_at) FROM stdin;
tok_ce662d3a2f922fbf	acme	j\\200*\\327\\001>\\270\\300\\333c\\346=\\246(Z\\250\\326\\010&\\317\\272\\341\\347{U@TX\\303\\236<V	cfo	{approver}	2026-12-25 14:17:01.092053+00	\N
\.

COPY perdure.console_sessions (hash, tenant, token, expires_at) FROM stdin;
\.

COPY perdure.deliveries (id, tenant, webhook, event, run, seq, attempts, due_at, last_error) FROM stdin;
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
\.

COPY perdure.erasure_tasks (erasure, tenant, kind, name, host, found, since) FROM stdin;
\.

COPY perdure.erasures (number, tenant, run, begun_at, touched_at, finished_at, cause, runs, memories, rows, histories, vms, snapshot_bytes) FROM stdin;
\.

COPY perdure.grants (relation, privileges) FROM stdin;
tenants	INSERT
tenant_salts	INSERT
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
\.

COPY perdure.ledger (run, seq, at, epoch, tenant, kind, "position", step, agent, topic, facts, payload) FROM stdin;
43130e96-6ce5-44d2-8bd1-62617590ef5a	1	2026-12-25 14:16:59.548753+00	0	acme	created	!run	\N	\N	\N	{"pipeline": "purchase", "task_queue": "released"}	>\\224r\\235\\027\\370`\\202\\023'\\265\\251.n\\037\\253
43130e96-6ce5-44d2-8bd1-62617590ef5a	2	2026-12-25 14:16:59.597766+00	0	acme	started	!run	\N	\N	\N	{"chain": "01a2ad8f-e9a2-7aba-890b-2be282deeaa6", "owners": {"input": "input", "order": "order", "payment": "payment", "receipt": "receipt"}, "policy": "1", "version": "1"}	\\241\\0261\\346i\\350\\323\\010\\320\\011\\242/R\\364\\270b
43130e96-6ce5-44d2-8bd1-62617590ef5a	3	2026-12-25 14:16:59.597766+00	0	acme	write	!input	input	\N	\N	{"prior": null, "reads": {}, "policy": "1", "version": 1, "partition": "input", "input_hash": "7ac9c9fee38e1af7f211f741b0424fcf", "agent_version": "1"}	>\\224r\\235\\027\\370`\\202\\023'\\265\\251.n\\037\\253
43130e96-6ce5-44d2-8bd1-62617590ef5a	4	2026-12-25 14:16:59.632136+00	0	acme	rebuild	order:0	order	order	agent	{"rate": 3.0, "room": 286697, "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
43130e96-6ce5-44d2-8bd1-62617590ef5a	5	2026-12-25 14:16:59.632136+00	0	acme	setup	order:0	order	order	\N	{}	\\227\\250-|D\\317-!\\355YP\\375\\252\\376\\316R
43130e96-6ce5-44d2-8bd1-62617590ef5a	6	2026-12-25 14:16:59.632136+00	0	acme	intent	order:0	order	order	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 223, "scheduled": 1798208219.611}	\\323\\374\\277)\\364\\345G\\036\\361%Mln\\004\\223[
43130e96-6ce5-44d2-8bd1-62617590ef5a	7	2026-12-25 14:16:59.700793+00	0	acme	completion	order:0	order	order	\N	{"tokens": 208, "prompt_tokens": 167}	=\\035\\247\\240k\\026y5Y\\024\\375\\364(\\331\\252\\242
43130e96-6ce5-44d2-8bd1-62617590ef5a	8	2026-12-25 14:16:59.721867+00	0	acme	intent	order:0.0	order	order	\N	{"tool": "price", "effect": "read", "scheduled": 1798208219.716}	\\301\\022 \\256:\\256\\255\\215\\276\\3320\\352*`\\315\\253
43130e96-6ce5-44d2-8bd1-62617590ef5a	9	2026-12-25 14:16:59.724018+00	0	acme	completion	order:0.0	order	order	read	{"tool": "price", "intent": 8, "attempt": 8, "outcome": "ok"}	\\341\\370\\3501\\034\\310\\037u\\235^\\250\\311\\335\\251\\202\\333
43130e96-6ce5-44d2-8bd1-62617590ef5a	10	2026-12-25 14:16:59.744118+00	0	acme	intent	order:1	order	order	\N	{"add": [7, 9], "base": 0, "turn": 1, "upto": 0, "footprint": 238, "scheduled": 1798208219.738}	\N
43130e96-6ce5-44d2-8bd1-62617590ef5a	11	2026-12-25 14:16:59.749987+00	0	acme	completion	order:1	order	order	\N	{"tokens": 244, "prompt_tokens": 225}	a\\206\\002e\\375!G+%\\320\\251\\012\\264\\211\\252\\003
43130e96-6ce5-44d2-8bd1-62617590ef5a	12	2026-12-25 14:16:59.753588+00	0	acme	write	order:1	order	order	done	{"prior": null, "reads": {"input": 3}, "policy": "1", "version": 1, "footprint": 238, "partition": "order", "input_hash": "376d578ad1d87ae9610f3b85c4c4c7c2", "agent_version": "1"}	\\373\\341\\361\\307\\276\\260\\274\\227_\\2355v\\000o\\000c
43130e96-6ce5-44d2-8bd1-62617590ef5a	13	2026-12-25 14:16:59.777835+00	0	acme	verdict	affordable	affordable	\N	verdict	{"passed": true, "policy": "1"}	'\\005h\\353\\2652g]k\\015R\\335\\212q'i
43130e96-6ce5-44d2-8bd1-62617590ef5a	14	2026-12-25 14:16:59.779043+00	0	acme	done	affordable	affordable	\N	done	{}	\N
43130e96-6ce5-44d2-8bd1-62617590ef5a	15	2026-12-25 14:16:59.798789+00	0	acme	rebuild	payment:0	payment	payment	agent	{"rate": 3.0, "room": 286829, "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
43130e96-6ce5-44d2-8bd1-62617590ef5a	16	2026-12-25 14:16:59.798789+00	0	acme	setup	payment:0	payment	payment	\N	{}	\\316o\\260jt\\324\\361\\372$\\322G\\247\\033~\\325\\000
43130e96-6ce5-44d2-8bd1-62617590ef5a	17	2026-12-25 14:16:59.798789+00	0	acme	intent	payment:0	payment	payment	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 179, "scheduled": 1798208219.791}	=\\346\\033\\027\\205\\232\\007\\007\\360@\\371$Nc\\016\\022
43130e96-6ce5-44d2-8bd1-62617590ef5a	18	2026-12-25 14:16:59.804431+00	0	acme	completion	payment:0	payment	payment	\N	{"tokens": 173, "prompt_tokens": 134}	Q\\321\\251\\376\\367\\301\\352w\\3349\\232\\036\\323\\015\\212;
43130e96-6ce5-44d2-8bd1-62617590ef5a	19	2026-12-25 14:16:59.828966+00	0	acme	request	payment:0.0	payment	payment	\N	{"kind": "approval", "tool": "pay", "policy": "1", "request": "req_89967aead7bf5bde"}	\\302t\\011n\\326K\\260\\373\\236\\340\\335l\\0004\\351\\271
43130e96-6ce5-44d2-8bd1-62617590ef5a	20	2026-12-25 14:16:59.932865+00	0	acme	decision	payment:0.0	payment	payment	\N	{"signal": "e3ce8851ea54fdaaa50dff91cd1a454d", "status": "approved", "request": "req_89967aead7bf5bde"}	#$\\305\\023P\\023\\204\\002\\332>A\\332x\\357\\230\\315
43130e96-6ce5-44d2-8bd1-62617590ef5a	21	2026-12-25 14:16:59.948743+00	0	acme	observation	payment:0.0	payment	payment	read	{"tool": "price", "intent": 8, "outcome": "ok"}	\\341\\370\\3501\\034\\310\\037u\\235^\\250\\311\\335\\251\\202\\333
43130e96-6ce5-44d2-8bd1-62617590ef5a	22	2026-12-25 14:16:59.948743+00	0	acme	used	payment:0.0	payment	payment	\N	{"request": "req_89967aead7bf5bde"}	\N
43130e96-6ce5-44d2-8bd1-62617590ef5a	23	2026-12-25 14:16:59.948743+00	0	acme	intent	payment:0.0	payment	payment	effect	{"key": "f13be749-8aca-5820-9510-6a4488343de9", "tool": "pay", "effect": "idempotent", "scheduled": 1798208219.938}	\\316\\003\\213\\237\\311\\367\\353!u\\326\\201^\\211x+\\316
43130e96-6ce5-44d2-8bd1-62617590ef5a	24	2026-12-25 14:16:59.951547+00	0	acme	completion	payment:0.0	payment	payment	\N	{"tool": "pay", "intent": 23, "attempt": 23, "outcome": "ok"}	\\350\\3404\\372\\242$\\317\\343\\363)\\220u#\\037\\013\\354
43130e96-6ce5-44d2-8bd1-62617590ef5a	25	2026-12-25 14:16:59.967542+00	0	acme	intent	payment:1	payment	payment	\N	{"add": [18, 24], "base": 0, "turn": 1, "upto": 0, "footprint": 205, "scheduled": 1798208219.962}	\N
43130e96-6ce5-44d2-8bd1-62617590ef5a	26	2026-12-25 14:16:59.971928+00	0	acme	completion	payment:1	payment	payment	\N	{"tokens": 203, "prompt_tokens": 192}	A\\262]\\307q\\325k\\206ph\\255\\276=\\364\\324`
43130e96-6ce5-44d2-8bd1-62617590ef5a	27	2026-12-25 14:16:59.97425+00	0	acme	write	payment:1	payment	payment	done	{"prior": null, "reads": {"input": 3, "order": 12}, "policy": "1", "version": 1, "footprint": 205, "partition": "payment", "input_hash": "1d530c7c9d8d4dfd186443748a52add0", "agent_version": "1"}	\\350\\3404\\372\\242$\\317\\343\\363)\\220u#\\037\\013\\354
43130e96-6ce5-44d2-8bd1-62617590ef5a	28	2026-12-25 14:16:59.98951+00	0	acme	intent	receipt	receipt	\N	\N	{"key": "b81550be-d8a7-5511-a43d-af277e765eb6", "tool": "receipt", "effect": "pure", "scheduled": 1798208219.985}	\N
43130e96-6ce5-44d2-8bd1-62617590ef5a	29	2026-12-25 14:16:59.992288+00	0	acme	file	!file:a8eb437404142df08bdbce7c217c3632	\N	\N	file	{"bytes": 11}	L2\\273\\354i\\020\\220\\276\\315\\314\\256-\\357\\322rz
43130e96-6ce5-44d2-8bd1-62617590ef5a	30	2026-12-25 14:16:59.994957+00	0	acme	completion	receipt	receipt	\N	\N	{"tool": "receipt", "intent": 28, "attempt": 28, "outcome": "ok"}	\\234g\\005J\\354\\212\\224<p\\237\\207g0\\224\\235\\253
43130e96-6ce5-44d2-8bd1-62617590ef5a	31	2026-12-25 14:16:59.994957+00	0	acme	write	receipt	receipt	\N	done	{"prior": null, "reads": {"payment": 27}, "policy": "1", "version": 1, "partition": "receipt", "input_hash": "2af2e23b11e79f66438aba6f75c6731b", "agent_version": "1"}	\\234g\\005J\\354\\212\\224<p\\237\\207g0\\224\\235\\253
43130e96-6ce5-44d2-8bd1-62617590ef5a	32	2026-12-25 14:17:00.0139+00	0	acme	ended	!run	\N	\N	\N	{"status": "completed"}	\\305\\371\\315\\206LOV\\314\\235\\033\\234\\341\\310\\022|\\362
143fa73c-525f-4e72-afe5-6abd598a7bdc	1	2026-12-25 14:17:00.032588+00	0	acme	created	!run	\N	\N	\N	{"pipeline": "purchase", "task_queue": "released"}	\\012N\\317I\\340\\2357Gx\\2415,]3\\271F
143fa73c-525f-4e72-afe5-6abd598a7bdc	2	2026-12-25 14:17:00.051141+00	0	acme	started	!run	\N	\N	\N	{"chain": "01a2ad8f-eb84-77f9-85ab-697e57f3d459", "owners": {"input": "input", "order": "order", "payment": "payment", "receipt": "receipt"}, "policy": "1", "version": "1"}	S\\365h:l}\\211\\266\\234\\370\\321\\213\\350\\245CX
143fa73c-525f-4e72-afe5-6abd598a7bdc	3	2026-12-25 14:17:00.051141+00	0	acme	write	!input	input	\N	\N	{"prior": null, "reads": {}, "policy": "1", "version": 1, "partition": "input", "input_hash": "75e8ae06c421b991d6b807607613daeb", "agent_version": "1"}	\\012N\\317I\\340\\2357Gx\\2415,]3\\271F
143fa73c-525f-4e72-afe5-6abd598a7bdc	33	2026-12-25 14:17:00.349595+00	0	acme	rollback	!run	\N	\N	notice	{"to": 14, "undo": false, "undone": "{[15,29),[30,32)}"}	\\006\\210\\325=T\\216\\321IJ\\352>\\313\\365\\373l<
143fa73c-525f-4e72-afe5-6abd598a7bdc	4	2026-12-25 14:17:00.068167+00	0	acme	rebuild	order:0	order	order	agent	{"rate": 3.0, "room": 286697, "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
143fa73c-525f-4e72-afe5-6abd598a7bdc	5	2026-12-25 14:17:00.068167+00	0	acme	setup	order:0	order	order	\N	{}	\\301=\\252\\232\\372\\230\\276\\350\\205\\241L\\313URSy
143fa73c-525f-4e72-afe5-6abd598a7bdc	6	2026-12-25 14:17:00.068167+00	0	acme	intent	order:0	order	order	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 223, "scheduled": 1798208220.059}	\\374\\230\\217\\320\\305\\322\\332\\370i\\303\\005s\\357\\351\\3011
143fa73c-525f-4e72-afe5-6abd598a7bdc	7	2026-12-25 14:17:00.074227+00	0	acme	completion	order:0	order	order	\N	{"tokens": 208, "prompt_tokens": 167}	\\007\\367V\\\\\\276\\322f\\314d\\224\\371\\347\\234O\\256\\220
143fa73c-525f-4e72-afe5-6abd598a7bdc	8	2026-12-25 14:17:00.091924+00	0	acme	intent	order:0.0	order	order	\N	{"tool": "price", "effect": "read", "scheduled": 1798208220.086}	&\\356\\0337\\255\\026\\310\\243\\362\\211 \\265&3\\026\\233
143fa73c-525f-4e72-afe5-6abd598a7bdc	9	2026-12-25 14:17:00.093814+00	0	acme	completion	order:0.0	order	order	read	{"tool": "price", "intent": 8, "attempt": 8, "outcome": "ok"}	\\317\\352\\212\\000\\233 \\270\\371'\\3322Xd(\\220\\022
143fa73c-525f-4e72-afe5-6abd598a7bdc	10	2026-12-25 14:17:00.109974+00	0	acme	intent	order:1	order	order	\N	{"add": [7, 9], "base": 0, "turn": 1, "upto": 0, "footprint": 238, "scheduled": 1798208220.105}	\N
143fa73c-525f-4e72-afe5-6abd598a7bdc	11	2026-12-25 14:17:00.114243+00	0	acme	completion	order:1	order	order	\N	{"tokens": 244, "prompt_tokens": 225}	\\234~\\377c\\2047\\220\\212\\215\\263s\\2042\\375\\005d
143fa73c-525f-4e72-afe5-6abd598a7bdc	12	2026-12-25 14:17:00.116712+00	0	acme	write	order:1	order	order	done	{"prior": null, "reads": {"input": 3}, "policy": "1", "version": 1, "footprint": 238, "partition": "order", "input_hash": "6cd06bbfa072b26f1a1778707546fe6e", "agent_version": "1"}	\\325\\256\\316\\302\\363^\\374\\240\\242u\\213 .\\3264\\200
143fa73c-525f-4e72-afe5-6abd598a7bdc	13	2026-12-25 14:17:00.135142+00	0	acme	verdict	affordable	affordable	\N	verdict	{"passed": true, "policy": "1"}	:j\\2007\\365W\\321\\270\\2519\\357m\\257\\337\\216\\206
143fa73c-525f-4e72-afe5-6abd598a7bdc	14	2026-12-25 14:17:00.136165+00	0	acme	done	affordable	affordable	\N	done	{}	\N
143fa73c-525f-4e72-afe5-6abd598a7bdc	15	2026-12-25 14:17:00.152243+00	0	acme	rebuild	payment:0	payment	payment	agent	{"rate": 3.0, "room": 286829, "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
143fa73c-525f-4e72-afe5-6abd598a7bdc	16	2026-12-25 14:17:00.152243+00	0	acme	setup	payment:0	payment	payment	\N	{}	\\377\\006R{\\235\\\\\\226o\\265\\254\\017\\010\\032\\256\\031(
143fa73c-525f-4e72-afe5-6abd598a7bdc	17	2026-12-25 14:17:00.152243+00	0	acme	intent	payment:0	payment	payment	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 179, "scheduled": 1798208220.146}	tx\\362E\\210\\2076=\\233)N@\\354\\005\\330\\022
143fa73c-525f-4e72-afe5-6abd598a7bdc	18	2026-12-25 14:17:00.157393+00	0	acme	completion	payment:0	payment	payment	\N	{"tokens": 173, "prompt_tokens": 134}	bL-\\353\\325\\022Q\\306\\236\\273y\\210r\\355\\034v
143fa73c-525f-4e72-afe5-6abd598a7bdc	19	2026-12-25 14:17:00.176148+00	0	acme	request	payment:0.0	payment	payment	\N	{"kind": "approval", "tool": "pay", "policy": "1", "request": "req_7404e3ffc9896028"}	\\027\\266\\033U&\\350\\011\\237\\030sT\\035gi\\200\\270
143fa73c-525f-4e72-afe5-6abd598a7bdc	20	2026-12-25 14:17:00.272263+00	0	acme	decision	payment:0.0	payment	payment	\N	{"signal": "47472beef0afb4d73dcfaccfc54c0970", "status": "approved", "request": "req_7404e3ffc9896028"}	_\\005+K\\336V\\273y\\011\\\\]\\371\\3723E-
143fa73c-525f-4e72-afe5-6abd598a7bdc	21	2026-12-25 14:17:00.287864+00	0	acme	observation	payment:0.0	payment	payment	read	{"tool": "price", "intent": 8, "outcome": "ok"}	\\317\\352\\212\\000\\233 \\270\\371'\\3322Xd(\\220\\022
143fa73c-525f-4e72-afe5-6abd598a7bdc	22	2026-12-25 14:17:00.287864+00	0	acme	used	payment:0.0	payment	payment	\N	{"request": "req_7404e3ffc9896028"}	\N
143fa73c-525f-4e72-afe5-6abd598a7bdc	23	2026-12-25 14:17:00.287864+00	0	acme	intent	payment:0.0	payment	payment	effect	{"key": "0bf7a22f-4694-5e6f-b19d-ff0f86e5b117", "tool": "pay", "effect": "idempotent", "scheduled": 1798208220.277}	\\326u\\256i\\203\\003u\\2054\\177\\354\\033\\357\\015p\\353
143fa73c-525f-4e72-afe5-6abd598a7bdc	24	2026-12-25 14:17:00.289867+00	0	acme	completion	payment:0.0	payment	payment	\N	{"tool": "pay", "intent": 23, "attempt": 23, "outcome": "ok"}	\\204\\274\\034\\357\\3218\\332\\272\\001\\013|f\\332*@\\232
143fa73c-525f-4e72-afe5-6abd598a7bdc	25	2026-12-25 14:17:00.302942+00	0	acme	intent	payment:1	payment	payment	\N	{"add": [18, 24], "base": 0, "turn": 1, "upto": 0, "footprint": 205, "scheduled": 1798208220.299}	\N
143fa73c-525f-4e72-afe5-6abd598a7bdc	26	2026-12-25 14:17:00.306271+00	0	acme	completion	payment:1	payment	payment	\N	{"tokens": 203, "prompt_tokens": 192}	\\312\\356\\334t\\3047Qe\\\\soN>\\347\\022\\250
143fa73c-525f-4e72-afe5-6abd598a7bdc	27	2026-12-25 14:17:00.308301+00	0	acme	write	payment:1	payment	payment	done	{"prior": null, "reads": {"input": 3, "order": 12}, "policy": "1", "version": 1, "footprint": 205, "partition": "payment", "input_hash": "2583f5bbc42ba8c68f6f255e3267358a", "agent_version": "1"}	\\204\\274\\034\\357\\3218\\332\\272\\001\\013|f\\332*@\\232
143fa73c-525f-4e72-afe5-6abd598a7bdc	28	2026-12-25 14:17:00.321571+00	0	acme	intent	receipt	receipt	\N	\N	{"key": "40539e37-9113-527a-9790-efdb2044c238", "tool": "receipt", "effect": "pure", "scheduled": 1798208220.317}	\N
143fa73c-525f-4e72-afe5-6abd598a7bdc	29	2026-12-25 14:17:00.323354+00	0	acme	file	!file:ac0781b79281dd222bb34547eeab0e55	\N	\N	file	{"bytes": 11}	'S.\\003h\\002\\246\\257\\253\\223G\\226\\006\\231t9
143fa73c-525f-4e72-afe5-6abd598a7bdc	30	2026-12-25 14:17:00.324968+00	0	acme	completion	receipt	receipt	\N	\N	{"tool": "receipt", "intent": 28, "attempt": 28, "outcome": "ok"}	\\010\\243$\\232\\213\\006%.\\031\\355\\347t\\006\\312g\\032
143fa73c-525f-4e72-afe5-6abd598a7bdc	31	2026-12-25 14:17:00.324968+00	0	acme	write	receipt	receipt	\N	done	{"prior": null, "reads": {"payment": 27}, "policy": "1", "version": 1, "partition": "receipt", "input_hash": "56a6d32d04cc2fd4061fb862ce7726d2", "agent_version": "1"}	\\010\\243$\\232\\213\\006%.\\031\\355\\347t\\006\\312g\\032
143fa73c-525f-4e72-afe5-6abd598a7bdc	32	2026-12-25 14:17:00.335961+00	0	acme	ended	!run	\N	\N	\N	{"status": "completed"}	\\340\\200\\012\\000\\204\\227:+zb\\202:\\2255\\224i
143fa73c-525f-4e72-afe5-6abd598a7bdc	34	2026-12-25 14:17:00.368131+00	1	acme	attached	!run	\N	\N	\N	{"chain": "23f0800a-3779-43dd-ae0f-b362fba50aa1"}	\N
143fa73c-525f-4e72-afe5-6abd598a7bdc	35	2026-12-25 14:17:00.383671+00	1	acme	rebuild	payment:0	payment	payment	agent	{"rate": 3.0, "room": 286776, "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
143fa73c-525f-4e72-afe5-6abd598a7bdc	36	2026-12-25 14:17:00.383671+00	1	acme	setup	payment:0	payment	payment	\N	{}	\\377\\006R{\\235\\\\\\226o\\265\\254\\017\\010\\032\\256\\031(
143fa73c-525f-4e72-afe5-6abd598a7bdc	37	2026-12-25 14:17:00.383671+00	1	acme	intent	payment:0	payment	payment	\N	{"base": 0, "turn": 0, "upto": 33, "footprint": 227, "scheduled": 1798208220.376}	\\324\\312\\360\\035uq\\211\\301\\347-\\376\\214DbgM
143fa73c-525f-4e72-afe5-6abd598a7bdc	38	2026-12-25 14:17:00.387517+00	1	acme	completion	payment:0	payment	payment	\N	{"tokens": 209, "prompt_tokens": 170}	bL-\\353\\325\\022Q\\306\\236\\273y\\210r\\355\\034v
143fa73c-525f-4e72-afe5-6abd598a7bdc	39	2026-12-25 14:17:00.405132+00	1	acme	request	payment:0.0	payment	payment	\N	{"kind": "approval", "tool": "pay", "policy": "1", "repeats": 23, "request": "req_7ae3ab62ef5a56bd"}	\\202\\002\\222A\\340\\215\\004s\\330i\\27497\\250\\225\\031
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	2	2026-12-25 14:17:00.48581+00	0	acme	started	!run	\N	\N	\N	{"chain": "01a2ad8f-ed39-7f33-8766-6da4f04367c7", "owners": {"input": "input", "order": "order", "payment": "payment", "receipt": "receipt"}, "policy": "1", "version": "1"}	T\\020\\231\\224\\212/\\005kB\\323^P\\227a-5
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	1	2026-12-25 14:17:00.470578+00	0	acme	created	!run	\N	\N	\N	{"pipeline": "purchase", "task_queue": "released"}	\\301a\\214xj\\004\\373\\313\\231e\\211b\\022\\203@\\320
84caf012-2a8b-4dde-9645-3e8f6eb08c9c	1	2026-12-25 14:17:00.695222+00	0	acme	created	!run	\N	\N	\N	{"pipeline": "post", "task_queue": "released"}	\\271\\3173P\\001\\362\\231b\\0268[\\232\\004\\306\\322\\252
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	3	2026-12-25 14:17:00.48581+00	0	acme	write	!input	input	\N	\N	{"prior": null, "reads": {}, "policy": "1", "version": 1, "partition": "input", "input_hash": "ea6108a5724575abf4ea88b5f5e33a5c", "agent_version": "1"}	\\301a\\214xj\\004\\373\\313\\231e\\211b\\022\\203@\\320
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	4	2026-12-25 14:17:00.497526+00	0	acme	rebuild	order:0	order	order	agent	{"rate": 3.0, "room": 286723, "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	5	2026-12-25 14:17:00.497526+00	0	acme	setup	order:0	order	order	\N	{}	\\343\\334T\\2443`\\013>\\303t\\334\\206\\364B\\020\\270
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	6	2026-12-25 14:17:00.497526+00	0	acme	intent	order:0	order	order	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 214, "scheduled": 1798208220.491}	pw/\\200\\223\\262*\\031\\321\\363\\220L\\301\\036\\002j
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	7	2026-12-25 14:17:00.501338+00	0	acme	completion	order:0	order	order	\N	{"tokens": 201, "prompt_tokens": 160}	\\314US\\274i\\210\\215`\\037 \\257\\007Z\\321D1
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	8	2026-12-25 14:17:00.515671+00	0	acme	intent	order:0.0	order	order	\N	{"tool": "price", "effect": "read", "scheduled": 1798208220.511}	W,(\\243\\2445\\000\\347\\261A\\362R\\253%\\376K
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	9	2026-12-25 14:17:00.517048+00	0	acme	completion	order:0.0	order	order	read	{"tool": "price", "intent": 8, "attempt": 8, "outcome": "ok"}	\\027\\033\\305\\301\\005L?\\356l\\032\\324B\\370\\264\\364\\253
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	10	2026-12-25 14:17:00.529916+00	0	acme	intent	order:1	order	order	\N	{"add": [7, 9], "base": 0, "turn": 1, "upto": 0, "footprint": 231, "scheduled": 1798208220.526}	\N
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	11	2026-12-25 14:17:00.533743+00	0	acme	completion	order:1	order	order	\N	{"tokens": 238, "prompt_tokens": 219}	s\\313\\203B\\365q7c\\346\\037A\\222\\205\\241uN
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	12	2026-12-25 14:17:00.535694+00	0	acme	write	order:1	order	order	done	{"prior": null, "reads": {"input": 3}, "policy": "1", "version": 1, "footprint": 231, "partition": "order", "input_hash": "d7839d89e518da532255aebc950904f0", "agent_version": "1"}	\\231\\203\\274\\355\\307\\033\\263\\267\\323\\237\\264\\232\\226\\306@\\012
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	13	2026-12-25 14:17:00.550732+00	0	acme	verdict	affordable	affordable	\N	verdict	{"passed": true, "policy": "1"}	\\037\\342\\242m\\025\\204\\253\\375y\\266'\\353Meh\\273
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	14	2026-12-25 14:17:00.551617+00	0	acme	done	affordable	affordable	\N	done	{}	\N
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	15	2026-12-25 14:17:00.58035+00	0	acme	rebuild	payment:0	payment	payment	agent	{"rate": 3.0, "room": 286855, "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	16	2026-12-25 14:17:00.58035+00	0	acme	setup	payment:0	payment	payment	\N	{}	\\030J\\\\\\177{\\277\\366!\\300\\226\\361w\\317\\\\\\317\\\\
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	17	2026-12-25 14:17:00.58035+00	0	acme	intent	payment:0	payment	payment	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 170, "scheduled": 1798208220.571}	\\020a\\023W:\\252J\\237R\\236`eT\\022k\\020
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	18	2026-12-25 14:17:00.58791+00	0	acme	completion	payment:0	payment	payment	\N	{"tokens": 166, "prompt_tokens": 127}	\\002[A[\\207\\264g\\332@01\\314H~C\\357
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	19	2026-12-25 14:17:00.604494+00	0	acme	request	payment:0.0	payment	payment	\N	{"kind": "approval", "tool": "pay", "policy": "1", "request": "req_76021ed40dad4018"}	\\213%\\201,\\317W\\002\\344\\230w\\321\\022\\307X.t
84caf012-2a8b-4dde-9645-3e8f6eb08c9c	2	2026-12-25 14:17:00.711136+00	0	acme	started	!run	\N	\N	\N	{"chain": "01a2ad8f-ee1a-78bd-b361-083b492924c3", "owners": {"input": "input", "letter": "letter"}, "policy": "1", "version": "1"}	\\012\\347<\\256\\210\\366\\222C\\220M\\347\\300w\\252\\267\\226
84caf012-2a8b-4dde-9645-3e8f6eb08c9c	3	2026-12-25 14:17:00.711136+00	0	acme	write	!input	input	\N	\N	{"prior": null, "reads": {}, "policy": "1", "version": 1, "partition": "input", "input_hash": "217dcd24b4f19fb725e8bed85f7a1991", "agent_version": "1"}	\\271\\3173P\\001\\362\\231b\\0268[\\232\\004\\306\\322\\252
84caf012-2a8b-4dde-9645-3e8f6eb08c9c	4	2026-12-25 14:17:00.721801+00	0	acme	intent	letter	letter	\N	effect	{"key": "caf34aef-50cf-59ae-9317-802904de209b", "tool": "letter", "effect": "once", "scheduled": 1798208220.717}	\\255\\321\\272a\\322\\036\\021\\007\\030E\\223;a\\304\\026V
84caf012-2a8b-4dde-9645-3e8f6eb08c9c	5	2026-12-25 14:17:00.723287+00	0	acme	error	letter	letter	\N	\N	{"tool": "letter", "intent": 4, "attempt": 4, "outcome": "error"}	\\2344E\\266\\370\\262\\310\\245C\\221M)\\211R\\315\\336
84caf012-2a8b-4dde-9645-3e8f6eb08c9c	6	2026-12-25 14:17:00.725121+00	0	acme	doubt	letter	letter	\N	\N	{"intent": 4}	\\2344E\\266\\370\\262\\310\\245C\\221M)\\211R\\315\\336
84caf012-2a8b-4dde-9645-3e8f6eb08c9c	7	2026-12-25 14:17:00.725836+00	0	acme	request	letter	letter	\N	\N	{"kind": "in_doubt", "tool": "letter", "intent": 4, "request": "req_ab48598ee947865b"}	1gn:z\\377%|\\\\YD)\\364\\362\\360\\017
c7a94294-b026-47bd-99b4-267f8d136892	1	2026-12-25 14:17:00.833913+00	0	acme	created	!run	\N	\N	\N	{"pipeline": "assist", "task_queue": "released"}	Lg_\\276\\317\\272]\\371\\210J\\215sl\\361\\355\\254
c7a94294-b026-47bd-99b4-267f8d136892	2	2026-12-25 14:17:00.863612+00	0	acme	started	!run	\N	\N	\N	{"chain": "01a2ad8f-eeac-7615-9d0b-890c18a6c5bf", "owners": {"aide": "aide", "input": "input"}, "policy": "1", "version": "1"}	1j\\004V\\037\\366\\270\\325x\\022\\200\\031\\345\\036\\3621
c7a94294-b026-47bd-99b4-267f8d136892	3	2026-12-25 14:17:00.863612+00	0	acme	write	!input	input	\N	\N	{"prior": null, "reads": {}, "policy": "1", "version": 1, "partition": "input", "input_hash": "d54eb0edce69e0b2d9b60cdaa4cba79e", "agent_version": "1"}	\\356\\212b$\\213Q\\002H\\241\\222HK\\343\\246\\313\\251
c7a94294-b026-47bd-99b4-267f8d136892	4	2026-12-25 14:17:00.901654+00	0	acme	rebuild	aide:0	aide	aide	agent	{"rate": 3.0, "room": 284721, "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
c7a94294-b026-47bd-99b4-267f8d136892	5	2026-12-25 14:17:00.901654+00	0	acme	setup	aide:0	aide	aide	\N	{}	\\256c\\025\\363~\\347>\\354S\\276kd\\317v\\326"
c7a94294-b026-47bd-99b4-267f8d136892	6	2026-12-25 14:17:00.901654+00	0	acme	intent	aide:0	aide	aide	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 871, "scheduled": 1798208220.869}	\\320\\015v\\312\\015g\\241\\322[\\233\\002\\305\\313\\246lQ
c7a94294-b026-47bd-99b4-267f8d136892	7	2026-12-25 14:17:00.906713+00	0	acme	completion	aide:0	aide	aide	\N	{"tokens": 780, "prompt_tokens": 691}	\\211\\331%\\234\\366_\\345&\\\\\\003J\\323\\322\\225\\267\\354
c7a94294-b026-47bd-99b4-267f8d136892	8	2026-12-25 14:17:00.933333+00	0	acme	remembered	aide:0.0	aide	aide	\N	{"memory": "m_347249a2c2f548", "verdict": "written", "authority": "agent"}	\N
c7a94294-b026-47bd-99b4-267f8d136892	9	2026-12-25 14:17:00.933333+00	0	acme	completion	aide:0.0	aide	aide	\N	{"tool": "remember", "outcome": "ok"}	\\033\\370{\\325"l-X\\273v\\374|\\231\\274\\264A
c7a94294-b026-47bd-99b4-267f8d136892	10	2026-12-25 14:17:00.956883+00	0	acme	remembered	aide:0.1	aide	aide	\N	{"memory": "m_8900dd69ade5e4", "verdict": "written"}	\N
c7a94294-b026-47bd-99b4-267f8d136892	11	2026-12-25 14:17:00.956883+00	0	acme	completion	aide:0.1	aide	aide	\N	{"tool": "remind", "outcome": "ok"}	\\266<L\\016D\\264\\243\\274\\316\\264\\037ck\\361\\327\\260
c7a94294-b026-47bd-99b4-267f8d136892	12	2026-12-25 14:17:00.973839+00	0	acme	intent	aide:1	aide	aide	\N	{"add": [7, 9, 11], "base": 0, "turn": 1, "upto": 0, "footprint": 870, "scheduled": 1798208220.968}	\N
c7a94294-b026-47bd-99b4-267f8d136892	13	2026-12-25 14:17:00.978461+00	0	acme	completion	aide:1	aide	aide	\N	{"tokens": 845, "prompt_tokens": 835}	\\340\\031\\013C<\\035\\334\\336\\022\\215\\264S5h\\347F
c7a94294-b026-47bd-99b4-267f8d136892	14	2026-12-25 14:17:00.982518+00	0	acme	write	aide:1	aide	aide	done	{"prior": null, "reads": {"input": 3}, "policy": "1", "version": 1, "footprint": 870, "partition": "aide", "input_hash": "e5eb603ddda7c7506d82df520254831a", "agent_version": "1"}	3\\251\\300\\236K_\\216\\372\\2345\\242\\314\\273\\354\\273\\207
c7a94294-b026-47bd-99b4-267f8d136892	15	2026-12-25 14:17:00.996584+00	0	acme	ended	!run	\N	\N	\N	{"status": "completed"}	\\325\\277F\\034\\327C:LQ\\0257\\202\\231\\221\\306\\323
\.

COPY perdure.memories (id, tenant, number, scope, tier, authority, status, subject, body, terms, clues, run, author, watches, valid_from, valid_until, at, successor, embedded, spared) FROM stdin;
m_347249a2c2f548	acme	1	/aide	semantic	agent	active	drink	"The user drinks green tea."	{drink,green,tea,user}	{drink,tea,user,green}	c7a94294-b026-47bd-99b4-267f8d136892	aide	{"code/released/assist/policy": "1"}	2026-12-25 14:17:00.928133+00	\N	2026-12-25 14:17:00.928133+00	\N		f
m_8900dd69ade5e4	acme	2	/aide	commitment	agent	active	on the event tea_is_low	"Order more tea."	{event,low,order,tea}	{tea,order}	c7a94294-b026-47bd-99b4-267f8d136892	aide	{}	2026-12-25 14:17:00.941091+00	\N	2026-12-25 14:17:00.941091+00	\N		f
m_b624c7b6090495	acme	3	/aide	episodic	agent	active	\N	"Message: I drink green tea. | Answer: Noted."	{answer,drink,green,messag,note,tea}	{drink,tea,green}	c7a94294-b026-47bd-99b4-267f8d136892	aide	{}	2026-12-25 14:17:01.01563+00	\N	2026-12-25 14:17:01.01563+00	\N		f
\.

COPY perdure.memory_changes (tenant, memory, number, at, status, author, why) FROM stdin;
acme	m_347249a2c2f548	1	2026-12-25 14:17:00.928133+00	active	aide	written
acme	m_8900dd69ade5e4	2	2026-12-25 14:17:00.941091+00	active	aide	written
acme	m_b624c7b6090495	3	2026-12-25 14:17:01.01563+00	active	aide	written
\.

COPY perdure.memory_embeddings (tenant, memory, scope, model, dimensions, embedding) FROM stdin;
\.

COPY perdure.memory_sources (tenant, memory, source) FROM stdin;
acme	m_b624c7b6090495	m_347249a2c2f548
acme	m_b624c7b6090495	m_8900dd69ade5e4
\.

COPY perdure.memory_terms (tenant, scope, term, number) FROM stdin;
acme	/aide	drink	1
acme	/aide	green	1
acme	/aide	tea	1
acme	/aide	user	1
acme	/aide	event	2
acme	/aide	low	2
acme	/aide	order	2
acme	/aide	tea	2
acme	/aide	answer	3
acme	/aide	drink	3
acme	/aide	green	3
acme	/aide	messag	3
acme	/aide	note	3
acme	/aide	tea	3
\.

COPY perdure.memory_uses (tenant, memory, run, seq) FROM stdin;
\.

COPY perdure.migrations (number, applied_at) FROM stdin;
1	2026-12-25 14:16:57.881983+00
2	2026-12-25 14:16:57.881983+00
3	2026-12-25 14:16:57.881983+00
4	2026-12-25 14:16:57.881983+00
5	2026-12-25 14:16:57.881983+00
\.

COPY perdure.oauth_values (tenant, key, sealed, expires_at) FROM stdin;
\.

COPY perdure.partition_versions (run, tenant, name, version, seq, base, writer, agent, agent_version, written_at, input_hash, prior_version, policy_version) FROM stdin;
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	input	1	3	input	input	\N	1	2026-12-25 14:16:59.597766+00	7ac9c9fee38e1af7f211f741b0424fcf	\N	1
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	order	1	12	order	order	order	1	2026-12-25 14:16:59.753588+00	376d578ad1d87ae9610f3b85c4c4c7c2	\N	1
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	payment	1	27	payment	payment	payment	1	2026-12-25 14:16:59.97425+00	1d530c7c9d8d4dfd186443748a52add0	\N	1
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	receipt	1	31	receipt	receipt	\N	1	2026-12-25 14:16:59.994957+00	2af2e23b11e79f66438aba6f75c6731b	\N	1
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	input	1	3	input	input	\N	1	2026-12-25 14:17:00.051141+00	75e8ae06c421b991d6b807607613daeb	\N	1
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	order	1	12	order	order	order	1	2026-12-25 14:17:00.116712+00	6cd06bbfa072b26f1a1778707546fe6e	\N	1
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	payment	1	27	payment	payment	payment	1	2026-12-25 14:17:00.308301+00	2583f5bbc42ba8c68f6f255e3267358a	\N	1
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	receipt	1	31	receipt	receipt	\N	1	2026-12-25 14:17:00.324968+00	56a6d32d04cc2fd4061fb862ce7726d2	\N	1
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	acme	input	1	3	input	input	\N	1	2026-12-25 14:17:00.48581+00	ea6108a5724575abf4ea88b5f5e33a5c	\N	1
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	acme	order	1	12	order	order	order	1	2026-12-25 14:17:00.535694+00	d7839d89e518da532255aebc950904f0	\N	1
84caf012-2a8b-4dde-9645-3e8f6eb08c9c	acme	input	1	3	input	input	\N	1	2026-12-25 14:17:00.711136+00	217dcd24b4f19fb725e8bed85f7a1991	\N	1
c7a94294-b026-47bd-99b4-267f8d136892	acme	input	1	3	input	input	\N	1	2026-12-25 14:17:00.863612+00	d54eb0edce69e0b2d9b60cdaa4cba79e	\N	1
c7a94294-b026-47bd-99b4-267f8d136892	acme	aide	1	14	aide	aide	aide	1	2026-12-25 14:17:00.982518+00	e5eb603ddda7c7506d82df520254831a	\N	1
\.

COPY perdure.partitions (run, tenant, name, owner) FROM stdin;
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	input	input
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	order	order
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	payment	payment
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	receipt	receipt
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	input	input
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	order	order
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	payment	payment
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	receipt	receipt
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	acme	input	input
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	acme	order	order
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	acme	payment	payment
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	acme	receipt	receipt
84caf012-2a8b-4dde-9645-3e8f6eb08c9c	acme	input	input
84caf012-2a8b-4dde-9645-3e8f6eb08c9c	acme	letter	letter
c7a94294-b026-47bd-99b4-267f8d136892	acme	aide	aide
c7a94294-b026-47bd-99b4-267f8d136892	acme	input	input
\.

COPY perdure.payloads (run, tenant, hash, body) FROM stdin;
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	>\\224r\\235\\027\\370`\\202\\023'\\265\\251.n\\037\\253	"Zo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211"
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	\\241\\0261\\346i\\350\\323\\010\\320\\011\\242/R\\364\\270b	{"plan":{"pipeline":"purchase","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"order","reads":{"input":"input"},"gives":"order"},{"kind":"check","name":"affordable","reads":{"order":"order"}},{"kind":"agent","name":"payment","reads":{"input":"input","order":"order"},"guards":["affordable"],"gives":"payment"},{"kind":"step","name":"receipt","reads":{"payment":"payment"},"guards":["affordable"],"gives":"receipt"}],"gives":"receipt"},"output":"payment","partitions":{"input":{"owner":"input"},"order":{"owner":"order"},"payment":{"owner":"payment"},"receipt":{"owner":"receipt"}}},"constraints":[{"id":"c-0e7318","text":"Never spend more than $5,000.","agent":null}]}
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	\\227\\250-|D\\317-!\\355YP\\375\\252\\376\\316R	{"model":"scripted","tools":[{"type":"function","function":{"name":"price","description":"Look up a price, in cents.","parameters":{"additionalProperties":false,"properties":{"item":{"type":"string"}},"required":["item"],"type":"object"}}}]}
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	\\323\\374\\277)\\364\\345G\\036\\361%Mln\\004\\223[	[{"role":"system","content":"Price the item.\\\\n\\\\nWhen you are done, reply with nothing but JSON that fits this schema:\\\\n{\\\\"properties\\\\":{\\\\"item\\\\":{\\\\"type\\\\":\\\\"string\\\\"},\\\\"cents\\\\":{\\\\"type\\\\":\\\\"integer\\\\"}},\\\\"required\\\\":[\\\\"item\\\\",\\\\"cents\\\\"],\\\\"title\\\\":\\\\"Order\\\\",\\\\"type\\\\":\\\\"object\\\\"}"},{"role":"user","content":"# Mission\\\\n## input\\\\nZo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	=\\035\\247\\240k\\026y5Y\\024\\375\\364(\\331\\252\\242	{"content":null,"calls":[{"id":"call_0_0","name":"price","arguments":"{\\\\"item\\\\": \\\\"laptops\\\\"}"}]}
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	\\301\\022 \\256:\\256\\255\\215\\276\\3320\\352*`\\315\\253	{"item":"laptops"}
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	\\341\\370\\3501\\034\\310\\037u\\235^\\250\\311\\335\\251\\202\\333	120000
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	a\\206\\002e\\375!G+%\\320\\251\\012\\264\\211\\252\\003	{"content":"{\\\\"item\\\\": \\\\"laptops\\\\", \\\\"cents\\\\": 120000}","calls":[]}
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	\\373\\341\\361\\307\\276\\260\\274\\227_\\2355v\\000o\\000c	{"item":"laptops","cents":120000}
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	'\\005h\\353\\2652g]k\\015R\\335\\212q'i	{"partitions":{"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[],"policy":"1","compressed":false,"arguments":{"order":{"item":"laptops","cents":120000}},"error":null}
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	\\316o\\260jt\\324\\361\\372$\\322G\\247\\033~\\325\\000	{"model":"scripted","tools":[{"type":"function","function":{"name":"pay","description":"Pay.","parameters":{"additionalProperties":false,"properties":{"cents":{"type":"integer"}},"required":["cents"],"type":"object"}}}]}
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	=\\346\\033\\027\\205\\232\\007\\007\\360@\\371$Nc\\016\\022	[{"role":"system","content":"Pay for the order."},{"role":"user","content":"# Mission\\\\n## input\\\\nZo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211\\\\n\\\\n## order (version 1, written by order at 2026-12-25 14:16 UTC, policy 1)\\\\n{\\\\"item\\\\":\\\\"laptops\\\\",\\\\"cents\\\\":120000}\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	Q\\321\\251\\376\\367\\301\\352w\\3349\\232\\036\\323\\015\\212;	{"content":null,"calls":[{"id":"call_0_0","name":"pay","arguments":"{\\\\"cents\\\\": 120000}"}]}
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	\\302t\\011n\\326K\\260\\373\\236\\340\\335l\\0004\\351\\271	{"partitions":{"input":{"version":1,"seq":3,"value":"Zo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211"},"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[{"seq":9,"at":"2026-12-25T14:16:59.724018+00:00","hash":"e1f8e8311cc81f759d5ea8c9dda982db","step":"order","tool":"price","arguments":{"item":"laptops"}}],"policy":"1","compressed":false,"arguments":{"cents":120000},"changes":[],"description":"Pay."}
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	#$\\305\\023P\\023\\204\\002\\332>A\\332x\\357\\230\\315	{"by":"cfo","reason":"Within budget.","happened":null}
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	\\316\\003\\213\\237\\311\\367\\353!u\\326\\201^\\211x+\\316	{"cents":120000}
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	\\350\\3404\\372\\242$\\317\\343\\363)\\220u#\\037\\013\\354	"paid 120000"
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	A\\262]\\307q\\325k\\206ph\\255\\276=\\364\\324`	{"content":"paid 120000","calls":[]}
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	L2\\273\\354i\\020\\220\\276\\315\\314\\256-\\357\\322rz	{"sha256":"4509c7a27da32e56eb62f4e8ec728021a00a839d01e064500a2db5be794e3c4a","base64":"cGFpZCAxMjAwMDA="}
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	\\234g\\005J\\354\\212\\224<p\\237\\207g0\\224\\235\\253	{"path":"receipt.txt","sha256":"4509c7a27da32e56eb62f4e8ec728021a00a839d01e064500a2db5be794e3c4a","size":11}
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	\\305\\371\\315\\206LOV\\314\\235\\033\\234\\341\\310\\022|\\362	{"result":"paid 120000"}
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	\\012N\\317I\\340\\2357Gx\\2415,]3\\271F	"Zo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211"
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	S\\365h:l}\\211\\266\\234\\370\\321\\213\\350\\245CX	{"plan":{"pipeline":"purchase","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"order","reads":{"input":"input"},"gives":"order"},{"kind":"check","name":"affordable","reads":{"order":"order"}},{"kind":"agent","name":"payment","reads":{"input":"input","order":"order"},"guards":["affordable"],"gives":"payment"},{"kind":"step","name":"receipt","reads":{"payment":"payment"},"guards":["affordable"],"gives":"receipt"}],"gives":"receipt"},"output":"payment","partitions":{"input":{"owner":"input"},"order":{"owner":"order"},"payment":{"owner":"payment"},"receipt":{"owner":"receipt"}}},"constraints":[{"id":"c-0e7318","text":"Never spend more than $5,000.","agent":null}]}
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	\\301=\\252\\232\\372\\230\\276\\350\\205\\241L\\313URSy	{"model":"scripted","tools":[{"type":"function","function":{"name":"price","description":"Look up a price, in cents.","parameters":{"additionalProperties":false,"properties":{"item":{"type":"string"}},"required":["item"],"type":"object"}}}]}
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	\\374\\230\\217\\320\\305\\322\\332\\370i\\303\\005s\\357\\351\\3011	[{"role":"system","content":"Price the item.\\\\n\\\\nWhen you are done, reply with nothing but JSON that fits this schema:\\\\n{\\\\"properties\\\\":{\\\\"item\\\\":{\\\\"type\\\\":\\\\"string\\\\"},\\\\"cents\\\\":{\\\\"type\\\\":\\\\"integer\\\\"}},\\\\"required\\\\":[\\\\"item\\\\",\\\\"cents\\\\"],\\\\"title\\\\":\\\\"Order\\\\",\\\\"type\\\\":\\\\"object\\\\"}"},{"role":"user","content":"# Mission\\\\n## input\\\\nZo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	\\007\\367V\\\\\\276\\322f\\314d\\224\\371\\347\\234O\\256\\220	{"content":null,"calls":[{"id":"call_0_0","name":"price","arguments":"{\\\\"item\\\\": \\\\"laptops\\\\"}"}]}
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	&\\356\\0337\\255\\026\\310\\243\\362\\211 \\265&3\\026\\233	{"item":"laptops"}
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	\\317\\352\\212\\000\\233 \\270\\371'\\3322Xd(\\220\\022	120000
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	\\234~\\377c\\2047\\220\\212\\215\\263s\\2042\\375\\005d	{"content":"{\\\\"item\\\\": \\\\"laptops\\\\", \\\\"cents\\\\": 120000}","calls":[]}
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	\\325\\256\\316\\302\\363^\\374\\240\\242u\\213 .\\3264\\200	{"item":"laptops","cents":120000}
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	:j\\2007\\365W\\321\\270\\2519\\357m\\257\\337\\216\\206	{"partitions":{"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[],"policy":"1","compressed":false,"arguments":{"order":{"item":"laptops","cents":120000}},"error":null}
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	\\377\\006R{\\235\\\\\\226o\\265\\254\\017\\010\\032\\256\\031(	{"model":"scripted","tools":[{"type":"function","function":{"name":"pay","description":"Pay.","parameters":{"additionalProperties":false,"properties":{"cents":{"type":"integer"}},"required":["cents"],"type":"object"}}}]}
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	tx\\362E\\210\\2076=\\233)N@\\354\\005\\330\\022	[{"role":"system","content":"Pay for the order."},{"role":"user","content":"# Mission\\\\n## input\\\\nZo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211\\\\n\\\\n## order (version 1, written by order at 2026-12-25 14:17 UTC, policy 1)\\\\n{\\\\"item\\\\":\\\\"laptops\\\\",\\\\"cents\\\\":120000}\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	\\006\\210\\325=T\\216\\321IJ\\352>\\313\\365\\373l<	{"by":"operator"}
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	bL-\\353\\325\\022Q\\306\\236\\273y\\210r\\355\\034v	{"content":null,"calls":[{"id":"call_0_0","name":"pay","arguments":"{\\\\"cents\\\\": 120000}"}]}
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	\\027\\266\\033U&\\350\\011\\237\\030sT\\035gi\\200\\270	{"partitions":{"input":{"version":1,"seq":3,"value":"Zo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211"},"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[{"seq":9,"at":"2026-12-25T14:17:00.093814+00:00","hash":"cfea8a009b20b8f927da325864289012","step":"order","tool":"price","arguments":{"item":"laptops"}}],"policy":"1","compressed":false,"arguments":{"cents":120000},"changes":[],"description":"Pay."}
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	_\\005+K\\336V\\273y\\011\\\\]\\371\\3723E-	{"by":"cfo","reason":"Within budget.","happened":null}
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	\\326u\\256i\\203\\003u\\2054\\177\\354\\033\\357\\015p\\353	{"cents":120000}
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	\\204\\274\\034\\357\\3218\\332\\272\\001\\013|f\\332*@\\232	"paid 120000"
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	\\312\\356\\334t\\3047Qe\\\\soN>\\347\\022\\250	{"content":"paid 120000","calls":[]}
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	'S.\\003h\\002\\246\\257\\253\\223G\\226\\006\\231t9	{"sha256":"4509c7a27da32e56eb62f4e8ec728021a00a839d01e064500a2db5be794e3c4a","base64":"cGFpZCAxMjAwMDA="}
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	\\010\\243$\\232\\213\\006%.\\031\\355\\347t\\006\\312g\\032	{"path":"receipt.txt","sha256":"4509c7a27da32e56eb62f4e8ec728021a00a839d01e064500a2db5be794e3c4a","size":11}
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	\\340\\200\\012\\000\\204\\227:+zb\\202:\\2255\\224i	{"result":"paid 120000"}
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	\\324\\312\\360\\035uq\\211\\301\\347-\\376\\214DbgM	[{"role":"system","content":"Pay for the order."},{"role":"user","content":"# Mission\\\\n## input\\\\nZo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211\\\\n\\\\n## order (version 1, written by order at 2026-12-25 14:17 UTC, policy 1)\\\\n{\\\\"item\\\\":\\\\"laptops\\\\",\\\\"cents\\\\":120000}\\\\n\\\\n# Completed steps\\\\n- DONE: pay({\\\\"cents\\\\":120000}) -> \\\\"paid 120000\\\\" (entry 23). The run was rolled back to before it, but it still stands.\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	\\202\\002\\222A\\340\\215\\004s\\330i\\27497\\250\\225\\031	{"partitions":{"input":{"version":1,"seq":3,"value":"Zo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211"},"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[{"seq":9,"at":"2026-12-25T14:17:00.093814+00:00","hash":"cfea8a009b20b8f927da325864289012","step":"order","tool":"price","arguments":{"item":"laptops"}}],"policy":"1","compressed":false,"arguments":{"cents":120000},"changes":[],"description":"Pay.","repeats":{"seq":23,"at":"2026-12-25T14:17:00.287864+00:00","step":"payment","tool":"pay","key":"0bf7a22f-4694-5e6f-b19d-ff0f86e5b117","arguments":{"cents":120000},"status":"happened","result":"paid 120000","rolled_back":true,"undo":null,"undo_note":""},"why":"An earlier call of this tool was rolled back, but its effect still stands."}
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	acme	T\\020\\231\\224\\212/\\005kB\\323^P\\227a-5	{"plan":{"pipeline":"purchase","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"order","reads":{"input":"input"},"gives":"order"},{"kind":"check","name":"affordable","reads":{"order":"order"}},{"kind":"agent","name":"payment","reads":{"input":"input","order":"order"},"guards":["affordable"],"gives":"payment"},{"kind":"step","name":"receipt","reads":{"payment":"payment"},"guards":["affordable"],"gives":"receipt"}],"gives":"receipt"},"output":"payment","partitions":{"input":{"owner":"input"},"order":{"owner":"order"},"payment":{"owner":"payment"},"receipt":{"owner":"receipt"}}},"constraints":[{"id":"c-0e7318","text":"Never spend more than $5,000.","agent":null}]}
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	acme	\\343\\334T\\2443`\\013>\\303t\\334\\206\\364B\\020\\270	{"model":"scripted","tools":[{"type":"function","function":{"name":"price","description":"Look up a price, in cents.","parameters":{"additionalProperties":false,"properties":{"item":{"type":"string"}},"required":["item"],"type":"object"}}}]}
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	acme	pw/\\200\\223\\262*\\031\\321\\363\\220L\\301\\036\\002j	[{"role":"system","content":"Price the item.\\\\n\\\\nWhen you are done, reply with nothing but JSON that fits this schema:\\\\n{\\\\"properties\\\\":{\\\\"item\\\\":{\\\\"type\\\\":\\\\"string\\\\"},\\\\"cents\\\\":{\\\\"type\\\\":\\\\"integer\\\\"}},\\\\"required\\\\":[\\\\"item\\\\",\\\\"cents\\\\"],\\\\"title\\\\":\\\\"Order\\\\",\\\\"type\\\\":\\\\"object\\\\"}"},{"role":"user","content":"# Mission\\\\n## input\\\\nlaptops\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	acme	\\314US\\274i\\210\\215`\\037 \\257\\007Z\\321D1	{"content":null,"calls":[{"id":"call_0_0","name":"price","arguments":"{\\\\"item\\\\": \\\\"laptops\\\\"}"}]}
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	acme	W,(\\243\\2445\\000\\347\\261A\\362R\\253%\\376K	{"item":"laptops"}
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	acme	\\027\\033\\305\\301\\005L?\\356l\\032\\324B\\370\\264\\364\\253	120000
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	acme	s\\313\\203B\\365q7c\\346\\037A\\222\\205\\241uN	{"content":"{\\\\"item\\\\": \\\\"laptops\\\\", \\\\"cents\\\\": 120000}","calls":[]}
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	acme	\\231\\203\\274\\355\\307\\033\\263\\267\\323\\237\\264\\232\\226\\306@\\012	{"item":"laptops","cents":120000}
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	acme	\\037\\342\\242m\\025\\204\\253\\375y\\266'\\353Meh\\273	{"partitions":{"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[],"policy":"1","compressed":false,"arguments":{"order":{"item":"laptops","cents":120000}},"error":null}
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	acme	\\030J\\\\\\177{\\277\\366!\\300\\226\\361w\\317\\\\\\317\\\\	{"model":"scripted","tools":[{"type":"function","function":{"name":"pay","description":"Pay.","parameters":{"additionalProperties":false,"properties":{"cents":{"type":"integer"}},"required":["cents"],"type":"object"}}}]}
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	acme	\\020a\\023W:\\252J\\237R\\236`eT\\022k\\020	[{"role":"system","content":"Pay for the order."},{"role":"user","content":"# Mission\\\\n## input\\\\nlaptops\\\\n\\\\n## order (version 1, written by order at 2026-12-25 14:17 UTC, policy 1)\\\\n{\\\\"item\\\\":\\\\"laptops\\\\",\\\\"cents\\\\":120000}\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	acme	\\002[A[\\207\\264g\\332@01\\314H~C\\357	{"content":null,"calls":[{"id":"call_0_0","name":"pay","arguments":"{\\\\"cents\\\\": 120000}"}]}
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	acme	\\213%\\201,\\317W\\002\\344\\230w\\321\\022\\307X.t	{"partitions":{"input":{"version":1,"seq":3,"value":"laptops"},"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[{"seq":9,"at":"2026-12-25T14:17:00.517048+00:00","hash":"171bc5c1054c3fee6c1ad442f8b4f4ab","step":"order","tool":"price","arguments":{"item":"laptops"}}],"policy":"1","compressed":false,"arguments":{"cents":120000},"changes":[],"description":"Pay."}
84caf012-2a8b-4dde-9645-3e8f6eb08c9c	acme	\\012\\347<\\256\\210\\366\\222C\\220M\\347\\300w\\252\\267\\226	{"plan":{"pipeline":"post","version":"1","root":{"kind":"sequence","children":[{"kind":"step","name":"letter","gives":"letter","effect":"once"}],"gives":"letter"},"output":"letter","partitions":{"input":{"owner":"input"},"letter":{"owner":"letter"}}},"constraints":[]}
84caf012-2a8b-4dde-9645-3e8f6eb08c9c	acme	\\255\\321\\272a\\322\\036\\021\\007\\030E\\223;a\\304\\026V	{}
84caf012-2a8b-4dde-9645-3e8f6eb08c9c	acme	\\2344E\\266\\370\\262\\310\\245C\\221M)\\211R\\315\\336	"ConnectionError: The line went dead."
84caf012-2a8b-4dde-9645-3e8f6eb08c9c	acme	1gn:z\\377%|\\\\YD)\\364\\362\\360\\017	{"arguments":{},"key":"caf34aef-50cf-59ae-9317-802904de209b","why":"ConnectionError: The line went dead."}
c7a94294-b026-47bd-99b4-267f8d136892	acme	Lg_\\276\\317\\272]\\371\\210J\\215sl\\361\\355\\254	{"kind":"message","text":"I drink green tea.","at":"2026-12-25T14:17:00+00:00"}
c7a94294-b026-47bd-99b4-267f8d136892	acme	1j\\004V\\037\\366\\270\\325x\\022\\200\\031\\345\\036\\3621	{"plan":{"pipeline":"assist","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"aide","reads":{"input":"input"},"gives":"aide"}],"gives":"aide"},"output":"aide","partitions":{"input":{"owner":"input"},"aide":{"owner":"aide"}}},"constraints":[]}
c7a94294-b026-47bd-99b4-267f8d136892	acme	\\356\\212b$\\213Q\\002H\\241\\222HK\\343\\246\\313\\251	{"kind":"message","text":"I drink green tea.","name":"","value":null,"at":"2026-12-25T14:17:00Z"}
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	acme	\\301a\\214xj\\004\\373\\313\\231e\\211b\\022\\203@\\320	"laptops"
84caf012-2a8b-4dde-9645-3e8f6eb08c9c	acme	\\271\\3173P\\001\\362\\231b\\0268[\\232\\004\\306\\322\\252	null
c7a94294-b026-47bd-99b4-267f8d136892	acme	\\256c\\025\\363~\\347>\\354S\\276kd\\317v\\326"	{"model":"scripted","tools":[{"type":"function","function":{"name":"remember","description":"Keep a fact or preference (semantic), or a way of working (procedural), for later tasks.\\\\n\\\\n`subject` says what it is about, such as \\\\"home city\\\\": one record is held on each. For something that\\\\nthe user has just told you, give their exact words as `text`. For an inference, list the ids of the\\\\nrecords that it rests on in `based_on`.","parameters":{"additionalProperties":false,"properties":{"subject":{"maxLength":100,"minLength":1,"pattern":"[^\\\\\\\\s_\\\\\\\\x00]","type":"string"},"text":{"maxLength":2000,"minLength":1,"pattern":"\\\\\\\\S","type":"string"},"tier":{"default":"semantic","enum":["semantic","procedural"],"type":"string"},"based_on":{"default":[],"items":{"type":"string"},"maxItems":50,"type":"array"},"until":{"anyOf":[{"format":"date-time","type":"string"},{"type":"null"}],"default":null},"replace_held":{"default":false,"type":"boolean"}},"required":["subject","text"],"type":"object"}}},{"type":"function","function":{"name":"search_memory","description":"Search your lasting memory: facts, preferences, instructions and past tasks.","parameters":{"additionalProperties":false,"properties":{"query":{"maxLength":2000,"minLength":1,"pattern":"\\\\\\\\S","type":"string"}},"required":["query"],"type":"object"}}},{"type":"function","function":{"name":"forget","description":"Take a record out of use, because it is wrong or the user asks you to.","parameters":{"additionalProperties":false,"properties":{"id":{"type":"string"}},"required":["id"],"type":"object"}}},{"type":"function","function":{"name":"remind","description":"Commit to something: you will be woken with `text` as your task, at a time or on the next such event.\\\\n\\\\nGive either `at` or `event`. A time with no offset is the user's local time.","parameters":{"additionalProperties":false,"properties":{"text":{"maxLength":2000,"minLength":1,"pattern":"\\\\\\\\S","type":"string"},"at":{"anyOf":[{"format":"date-time","type":"string"},{"type":"null"}],"default":null},"event":{"anyOf":[{"pattern":"^[A-Za-z0-9_.:-]{1,100}$","type":"string"},{"type":"null"}],"default":null}},"required":["text"],"type":"object"}}},{"type":"function","function":{"name":"cancel_reminder","description":"Drop one of your open commitments.","parameters":{"additionalProperties":false,"properties":{"id":{"type":"string"}},"required":["id"],"type":"object"}}}]}
c7a94294-b026-47bd-99b4-267f8d136892	acme	\\320\\015v\\312\\015g\\241\\322[\\233\\002\\305\\313\\246lQ	[{"role":"system","content":"Carry out the mission."},{"role":"user","content":"# Mission\\\\n## input\\\\n{\\\\"kind\\\\":\\\\"message\\\\",\\\\"text\\\\":\\\\"I drink green tea.\\\\",\\\\"name\\\\":\\\\"\\\\",\\\\"value\\\\":null,\\\\"at\\\\":\\\\"2026-12-25T14:17:00Z\\\\"}"}]
c7a94294-b026-47bd-99b4-267f8d136892	acme	\\211\\331%\\234\\366_\\345&\\\\\\003J\\323\\322\\225\\267\\354	{"content":null,"calls":[{"id":"call_0_0","name":"remember","arguments":"{\\\\"subject\\\\": \\\\"drink\\\\", \\\\"text\\\\": \\\\"The user drinks green tea.\\\\"}"},{"id":"call_0_1","name":"remind","arguments":"{\\\\"text\\\\": \\\\"Order more tea.\\\\", \\\\"event\\\\": \\\\"tea_is_low\\\\"}"}]}
c7a94294-b026-47bd-99b4-267f8d136892	acme	\\033\\370{\\325"l-X\\273v\\374|\\231\\274\\264A	"Remembered as m_347249a2c2f548."
c7a94294-b026-47bd-99b4-267f8d136892	acme	\\266<L\\016D\\264\\243\\274\\316\\264\\037ck\\361\\327\\260	"You will be woken on the event tea_is_low (m_8900dd69ade5e4)."
c7a94294-b026-47bd-99b4-267f8d136892	acme	\\340\\031\\013C<\\035\\334\\336\\022\\215\\264S5h\\347F	{"content":"Noted.","calls":[]}
c7a94294-b026-47bd-99b4-267f8d136892	acme	3\\251\\300\\236K_\\216\\372\\2345\\242\\314\\273\\354\\273\\207	"Noted."
c7a94294-b026-47bd-99b4-267f8d136892	acme	\\325\\277F\\034\\327C:LQ\\0257\\202\\231\\221\\306\\323	{"result":"Noted."}
\.

COPY perdure.pipelines (task_queue, name, description, deployed_at) FROM stdin;
released	aide-upkeep	{"name":"aide-upkeep","description":"","version":"1","policy":"1","plan":{"pipeline":"aide-upkeep","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"upkeep","reads":{"input":"input"},"gives":"upkeep"}],"gives":"upkeep"},"output":"upkeep","partitions":{"input":{"owner":"input"},"upkeep":{"owner":"upkeep"}}},"partitions":{"input":{"version":1,"schema":{"type":"string"}},"upkeep":{"version":1,"schema":{"$defs":{"Lesson":{"properties":{"tier":{"enum":["semantic","procedural"],"type":"string"},"subject":{"maxLength":100,"minLength":1,"type":"string"},"text":{"maxLength":1000,"minLength":1,"type":"string"}},"required":["tier","subject","text"],"title":"Lesson","type":"object"}},"properties":{"summary":{"maxLength":1800,"minLength":1,"type":"string"},"lessons":{"default":[],"items":{"$ref":"#/$defs/Lesson"},"maxItems":10,"type":"array"}},"required":["summary"],"title":"Digest","type":"object"}}}}	2026-12-25 14:16:58.430879+00
released	assist	{"name":"assist","description":"","version":"1","policy":"1","plan":{"pipeline":"assist","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"aide","reads":{"input":"input"},"gives":"aide"}],"gives":"aide"},"output":"aide","partitions":{"input":{"owner":"input"},"aide":{"owner":"aide"}}},"partitions":{"input":{"version":1,"schema":{"description":"What woke a resident: the input of its pipeline.","properties":{"kind":{"enum":["message","event","schedule","commitment"],"type":"string"},"text":{"default":"","type":"string"},"name":{"default":"","type":"string"},"value":{"default":null},"at":{"format":"date-time","type":"string"}},"required":["kind","at"],"title":"Wakeup","type":"object"}},"aide":{"version":1,"schema":{"type":"string"}}},"residents":["aide"]}	2026-12-25 14:16:58.430879+00
released	post	{"name":"post","description":"","version":"1","policy":"1","plan":{"pipeline":"post","version":"1","root":{"kind":"sequence","children":[{"kind":"step","name":"letter","gives":"letter","effect":"once"}],"gives":"letter"},"output":"letter","partitions":{"input":{"owner":"input"},"letter":{"owner":"letter"}}},"partitions":{"input":{"version":1,"schema":{}},"letter":{"version":1,"schema":{"type":"string"}}}}	2026-12-25 14:16:58.430879+00
released	purchase	{"name":"purchase","description":"","version":"1","policy":"1","plan":{"pipeline":"purchase","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"order","reads":{"input":"input"},"gives":"order"},{"kind":"check","name":"affordable","reads":{"order":"order"}},{"kind":"agent","name":"payment","reads":{"input":"input","order":"order"},"guards":["affordable"],"gives":"payment"},{"kind":"step","name":"receipt","reads":{"payment":"payment"},"guards":["affordable"],"gives":"receipt"}],"gives":"receipt"},"output":"payment","partitions":{"input":{"owner":"input"},"order":{"owner":"order"},"payment":{"owner":"payment"},"receipt":{"owner":"receipt"}}},"partitions":{"input":{"version":1,"schema":{"type":"string"}},"order":{"version":1,"schema":{"properties":{"item":{"type":"string"},"cents":{"type":"integer"}},"required":["item","cents"],"title":"Order","type":"object"}},"payment":{"version":1,"schema":{"type":"string"}},"receipt":{"version":1,"schema":{"description":"A file in /workspace.","properties":{"path":{"maxLength":1024,"minLength":1,"type":"string"}},"required":["path"],"title":"File","type":"object"}}}}	2026-12-25 14:16:58.430879+00
\.

COPY perdure.queued_runs (run, tenant, number, admitted_at) FROM stdin;
\.

COPY perdure.request_turns (run, "position", tenant, at) FROM stdin;
\.

COPY perdure.requests (id, tenant, number, run, seq, kind, status, expires_at) FROM stdin;
req_89967aead7bf5bde	acme	1	43130e96-6ce5-44d2-8bd1-62617590ef5a	19	approval	used	\N
req_7404e3ffc9896028	acme	2	143fa73c-525f-4e72-afe5-6abd598a7bdc	19	approval	used	\N
req_7ae3ab62ef5a56bd	acme	3	143fa73c-525f-4e72-afe5-6abd598a7bdc	39	approval	open	\N
req_76021ed40dad4018	acme	4	fe8731f7-799e-4a1c-adf2-2b92d4f4c771	19	approval	open	\N
req_ab48598ee947865b	acme	5	84caf012-2a8b-4dde-9645-3e8f6eb08c9c	7	in_doubt	open	\N
\.

COPY perdure.resident_tasks (tenant, resident, number, id, kind, body, memory, run, finished, at) FROM stdin;
acme	14694a18-1c6a-4fbe-9360-bd21612f9574	1	first	message	{"text":"I drink green tea."}	\N	c7a94294-b026-47bd-99b4-267f8d136892	t	2026-12-25 14:17:00.81434+00
\.

COPY perdure.resident_triggers (tenant, resident, id, schedule, due_at, event) FROM stdin;
acme	14694a18-1c6a-4fbe-9360-bd21612f9574	m_8900dd69ade5e4	\N	\N	tea_is_low
\.

COPY perdure.residents (uid, tenant, name, workflow_id, task_queue, tasks, machines, declared, upkeep_at, created_at) FROM stdin;
14694a18-1c6a-4fbe-9360-bd21612f9574	acme	aide	tenant:acme:resident:aide	released	1	{}	a189b6fbfc8f396c	2026-12-25 14:27:01.015286+00	2026-12-25 14:17:00.812021+00
\.

COPY perdure.runs (uid, tenant, number, id, pipeline, task_queue, key, status, opened, cancelling, asleep, epoch, head, since, inherited, undone, turns, tokens, created_at, updated_at) FROM stdin;
43130e96-6ce5-44d2-8bd1-62617590ef5a	acme	1	completed	purchase	released	y\\215\\013%\\372\\214\\230K\\350\\260dI\\303\\305\\3330\\015ut_\\021\\245\\221\\202\\324\\3144\\012\\027\\304xW	completed	t	f	f	0	32	0	0	{}	4	828	2026-12-25 14:16:59.53821+00	2026-12-25 14:17:00.0139+00
c7a94294-b026-47bd-99b4-267f8d136892	acme	5	resident:aide:1	assist	released	$\\243W\\220.\\357\\215-\\367\\3361\\231\\367P\\246\\215\\000\\244r\\327\\3762\\335\\224P\\230M\\262\\305\\010\\3267	completed	t	f	f	0	15	0	0	{}	2	1625	2026-12-25 14:17:00.827171+00	2026-12-25 14:17:00.996584+00
fe8731f7-799e-4a1c-adf2-2b92d4f4c771	acme	3	waiting	purchase	released	\\032w\\3450\\354\\332q6\\341a\\021\\276#\\332O=\\216\\206\\004\\306\\012I\\232\\354V>\\214\\017RHP\\377	running	t	f	f	0	19	0	0	{}	3	605	2026-12-25 14:17:00.469389+00	2026-12-25 14:17:00.604494+00
143fa73c-525f-4e72-afe5-6abd598a7bdc	acme	2	rolled_back	purchase	released	\\317t\\363\\256\\030\\241\\030w\\356h>\\301\\341\\236\\365N`<y\\224dO\\310\\255\\254\\225\\223+\\375\\321np	running	t	f	f	1	39	33	0	{[15,29),[30,32)}	5	1037	2026-12-25 14:17:00.030938+00	2026-12-25 14:17:00.405132+00
84caf012-2a8b-4dde-9645-3e8f6eb08c9c	acme	4	in_doubt	post	released	\\325\\015(\\032l|b\\222\\254\\036\\303\\274\\236\\342\\351r\\002\\021\\224\\245Hz\\335L\\210;\\356q\\254\\213\\375\\202	running	t	f	f	0	7	0	0	{}	0	0	2026-12-25 14:17:00.694075+00	2026-12-25 14:17:00.725836+00
\.

COPY perdure.secrets (tenant, name, sealed, set_at) FROM stdin;
acme	BANK_KEY	\\001\\261L\\336\\237\\005\\221\\205I\\363\\002J)$6\\325\\231c\\024o\\034\\307\\034\\270\\341\\336\\344&R\\377\\3375\\2409\\242\\270\\256\\206\\360Y\\236\\265\\316\\270\\213\\370#L	2026-12-25 14:16:58.511917+00
\.

COPY perdure.tenant_limits (tenant, open_runs, active_runs, tokens_per_day, requests_per_minute, vms, allow_tools, deny_tools, own_model_key, day, tokens, requests_until) FROM stdin;
acme	50	\N	\N	\N	\N	\N	{}	f	\N	0	-infinity
\.

COPY perdure.tenant_salts (tenant, salt) FROM stdin;
acme	\\332\\343k\\315\\037\\027\\376\\252T\\3278\\376t\\222&\\313`\\267\\270\\037\\367|\\263\\373\\257D\\177\\203\\344\\212\\2555
\.

COPY perdure.tenants (tenant, created_at, erased_at, revision) FROM stdin;
acme	2026-12-25 14:16:58.508653+00	\N	0
\.

COPY perdure.vm_claims (tenant, vm, at) FROM stdin;
\.

COPY perdure.vms (tenant, id, host, token, tier, local_bytes, stored_bytes, running_seconds, stored_byte_hours, reported_at) FROM stdin;
\.

COPY perdure.waits (run, tenant, "position", seq, blocked) FROM stdin;
\.

COPY perdure.webhooks (id, tenant, url, events, created_at) FROM stdin;
\.

SELECT pg_catalog.setval('perdure.erasures_number_seq', 1, false);

SELECT pg_catalog.setval('perdure.memories_number_seq', 3, true);

SELECT pg_catalog.setval('perdure.memory_changes_number_seq', 3, true);

SELECT pg_catalog.setval('perdure.requests_number_seq', 5, true);

SELECT pg_catalog.setval('perdure.runs_number_seq', 5, true);

ALTER TABLE ONLY perdure.api_tokens
    ADD CONSTRAINT api_tokens_hash_key UNIQUE (hash);

ALTER TABLE ONLY perdure.api_tokens
    ADD CONSTRAINT api_tokens_pkey PRIMARY KEY (id);

ALTER TABLE ONLY perdure.console_sessions
    ADD CONSTRAINT console_sessions_pkey PRIMARY KEY (hash);

ALTER TABLE ONLY perdure.deliveries
    ADD CONSTRAINT deliveries_pkey PRIMARY KEY (id);

ALTER TABLE ONLY perdure.erasure_exemptions
    ADD CONSTRAINT erasure_exemptions_pkey PRIMARY KEY (relation, scope);

ALTER TABLE ONLY perdure.erasure_tasks
    ADD CONSTRAINT erasure_tasks_pkey PRIMARY KEY (erasure, kind, name);

ALTER TABLE ONLY perdure.erasures
    ADD CONSTRAINT erasures_pkey PRIMARY KEY (number);

ALTER TABLE ONLY perdure.erasures
    ADD CONSTRAINT erasures_run_key UNIQUE (run);

ALTER TABLE ONLY perdure.grants
    ADD CONSTRAINT grants_pkey PRIMARY KEY (relation);

ALTER TABLE ONLY perdure.ledger
    ADD CONSTRAINT ledger_pkey PRIMARY KEY (run, seq);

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

ALTER TABLE ONLY perdure.payloads
    ADD CONSTRAINT payloads_pkey PRIMARY KEY (run, hash);

ALTER TABLE ONLY perdure.pipelines
    ADD CONSTRAINT pipelines_pkey PRIMARY KEY (task_queue, name);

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

ALTER TABLE ONLY perdure.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (uid);

ALTER TABLE ONLY perdure.runs
    ADD CONSTRAINT runs_tenant_id_key UNIQUE (tenant, id);

ALTER TABLE ONLY perdure.runs
    ADD CONSTRAINT runs_tenant_number_key UNIQUE (tenant, number);

ALTER TABLE ONLY perdure.secrets
    ADD CONSTRAINT secrets_pkey PRIMARY KEY (tenant, name);

ALTER TABLE ONLY perdure.tenant_limits
    ADD CONSTRAINT tenant_limits_pkey PRIMARY KEY (tenant);

ALTER TABLE ONLY perdure.tenant_salts
    ADD CONSTRAINT tenant_salts_pkey PRIMARY KEY (tenant);

ALTER TABLE ONLY perdure.tenants
    ADD CONSTRAINT tenants_pkey PRIMARY KEY (tenant);

ALTER TABLE ONLY perdure.vm_claims
    ADD CONSTRAINT vm_claims_pkey PRIMARY KEY (tenant, vm);

ALTER TABLE ONLY perdure.vms
    ADD CONSTRAINT vms_pkey PRIMARY KEY (tenant, id);

ALTER TABLE ONLY perdure.waits
    ADD CONSTRAINT waits_pkey PRIMARY KEY (run, "position");

ALTER TABLE ONLY perdure.webhooks
    ADD CONSTRAINT webhooks_pkey PRIMARY KEY (id);

ALTER TABLE ONLY perdure.webhooks
    ADD CONSTRAINT webhooks_tenant_url_key UNIQUE (tenant, url);

CREATE INDEX deliveries_due ON perdure.deliveries USING btree (webhook, due_at);

CREATE INDEX erasures_cause ON perdure.erasures USING btree (cause) WHERE (cause IS NOT NULL);

CREATE INDEX erasures_recent ON perdure.erasures USING btree (finished_at);

CREATE INDEX erasures_tenant ON perdure.erasures USING btree (tenant, number);

CREATE INDEX ledger_position ON perdure.ledger USING btree (run, "position");

CREATE INDEX ledger_same_effect ON perdure.ledger USING btree (run, payload) WHERE (topic = 'effect'::text);

CREATE INDEX ledger_topic ON perdure.ledger USING btree (run, topic, seq) WHERE (topic IS NOT NULL);

CREATE INDEX memories_embedded ON perdure.memories USING btree (tenant, scope, embedded) WHERE (status = 'active'::text);

CREATE INDEX memories_listed ON perdure.memories USING btree (tenant, number);

CREATE INDEX memories_merged ON perdure.memories USING btree (tenant, scope, subject) WHERE (status = 'merged'::text);

CREATE INDEX memories_run ON perdure.memories USING btree (run);

CREATE INDEX memories_tier ON perdure.memories USING btree (tenant, scope, tier, number) WHERE (status = ANY (ARRAY['active'::text, 'stale'::text]));

CREATE INDEX memories_watching ON perdure.memories USING btree (tenant) WHERE ((status = 'active'::text) AND (watches <> '{}'::jsonb));

CREATE INDEX memory_changes_at ON perdure.memory_changes USING btree (tenant, at);

CREATE INDEX memory_embeddings_scope ON perdure.memory_embeddings USING btree (tenant, scope, model);

CREATE INDEX memory_sources_source ON perdure.memory_sources USING btree (source);

CREATE UNIQUE INDEX one_intent_for_each_effect ON perdure.ledger USING btree (run, "position", epoch) WHERE (topic = 'effect'::text);

CREATE UNIQUE INDEX one_record_for_each_subject ON perdure.memories USING btree (tenant, scope, subject) WHERE ((status = 'active'::text) AND (tier <> 'commitment'::text));

CREATE INDEX queued_runs_order ON perdure.queued_runs USING btree (tenant, number);

CREATE INDEX requests_inbox ON perdure.requests USING btree (tenant, number) WHERE (status = 'open'::text);

CREATE INDEX requests_run ON perdure.requests USING btree (run, status);

CREATE INDEX resident_queue ON perdure.resident_tasks USING btree (resident, number) WHERE (NOT finished);

CREATE INDEX runs_under_way ON perdure.runs USING btree (tenant, task_queue, asleep) WHERE (status = 'running'::text);

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON perdure.ledger FOR EACH STATEMENT EXECUTE FUNCTION perdure.refuse_edit();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON perdure.partition_versions FOR EACH STATEMENT EXECUTE FUNCTION perdure.refuse_edit();

CREATE TRIGGER append_only BEFORE UPDATE ON perdure.payloads FOR EACH STATEMENT EXECUTE FUNCTION perdure.refuse_edit();

CREATE TRIGGER count_tokens AFTER INSERT ON perdure.ledger FOR EACH ROW WHEN ((new.facts ? 'tokens'::text)) EXECUTE FUNCTION perdure.count_tokens();

CREATE TRIGGER follow_memory AFTER INSERT OR UPDATE OF status ON perdure.memories FOR EACH ROW EXECUTE FUNCTION perdure.follow_memory();

CREATE TRIGGER follow_recall AFTER INSERT ON perdure.ledger FOR EACH ROW WHEN ((new.kind = 'recalled'::text)) EXECUTE FUNCTION perdure.follow_recall();

CREATE TRIGGER follow_request AFTER INSERT ON perdure.ledger FOR EACH ROW WHEN ((new.kind = ANY (ARRAY['request'::text, 'decision'::text, 'expired'::text, 'void'::text, 'used'::text]))) EXECUTE FUNCTION perdure.follow_request();

CREATE TRIGGER follow_run AFTER INSERT ON perdure.ledger FOR EACH ROW WHEN ((new.kind = ANY (ARRAY['created'::text, 'started'::text, 'resumed'::text, 'cancel'::text, 'ended'::text, 'rollback'::text, 'fork'::text]))) EXECUTE FUNCTION perdure.follow_run();

CREATE TRIGGER follow_wait AFTER INSERT ON perdure.ledger FOR EACH ROW WHEN ((new.kind = ANY (ARRAY['waiting'::text, 'blocked'::text, 'continued'::text]))) EXECUTE FUNCTION perdure.follow_wait();

CREATE TRIGGER follow_write AFTER INSERT ON perdure.ledger FOR EACH ROW WHEN ((new.kind = 'write'::text)) EXECUTE FUNCTION perdure.follow_write();

CREATE TRIGGER keep_scope BEFORE INSERT ON perdure.memory_sources FOR EACH ROW EXECUTE FUNCTION perdure.keep_scope();

CREATE TRIGGER limit_open_runs AFTER INSERT ON perdure.runs FOR EACH ROW EXECUTE FUNCTION perdure.limit_open_runs();

CREATE TRIGGER live_run AFTER INSERT ON perdure.vms FOR EACH ROW EXECUTE FUNCTION perdure.refuse_erased_vm();

CREATE TRIGGER open_tenant BEFORE INSERT ON perdure.memories FOR EACH ROW EXECUTE FUNCTION perdure.refuse_erased_tenant();

CREATE TRIGGER open_tenant BEFORE INSERT ON perdure.oauth_values FOR EACH ROW EXECUTE FUNCTION perdure.refuse_erased_tenant();

CREATE TRIGGER open_tenant BEFORE INSERT ON perdure.residents FOR EACH ROW EXECUTE FUNCTION perdure.refuse_erased_tenant();

CREATE TRIGGER open_tenant BEFORE INSERT ON perdure.runs FOR EACH ROW EXECUTE FUNCTION perdure.refuse_erased_tenant();

CREATE TRIGGER open_tenant BEFORE INSERT ON perdure.secrets FOR EACH ROW EXECUTE FUNCTION perdure.refuse_erased_tenant();

CREATE TRIGGER open_tenant BEFORE INSERT ON perdure.tenant_limits FOR EACH ROW EXECUTE FUNCTION perdure.refuse_erased_tenant();

CREATE TRIGGER open_tenant BEFORE INSERT ON perdure.tenant_salts FOR EACH ROW EXECUTE FUNCTION perdure.refuse_erased_tenant();

CREATE TRIGGER open_tenant AFTER INSERT ON perdure.vms FOR EACH ROW EXECUTE FUNCTION perdure.refuse_erased_tenant();

CREATE TRIGGER queue_deliveries AFTER INSERT ON perdure.ledger FOR EACH ROW WHEN ((new.kind = ANY (ARRAY['request'::text, 'ended'::text]))) EXECUTE FUNCTION perdure.queue_deliveries();

ALTER TABLE ONLY perdure.api_tokens
    ADD CONSTRAINT api_tokens_tenant_fkey FOREIGN KEY (tenant) REFERENCES perdure.tenants(tenant) ON DELETE CASCADE;

ALTER TABLE ONLY perdure.console_sessions
    ADD CONSTRAINT console_sessions_token_fkey FOREIGN KEY (token) REFERENCES perdure.api_tokens(id) ON DELETE CASCADE;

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

ALTER TABLE ONLY perdure.tenant_limits
    ADD CONSTRAINT tenant_limits_tenant_fkey FOREIGN KEY (tenant) REFERENCES perdure.tenants(tenant);

ALTER TABLE ONLY perdure.tenant_salts
    ADD CONSTRAINT tenant_salts_tenant_fkey FOREIGN KEY (tenant) REFERENCES perdure.tenants(tenant);

ALTER TABLE ONLY perdure.waits
    ADD CONSTRAINT waits_run_fkey FOREIGN KEY (run) REFERENCES perdure.runs(uid);

ALTER TABLE ONLY perdure.webhooks
    ADD CONSTRAINT webhooks_tenant_fkey FOREIGN KEY (tenant) REFERENCES perdure.tenants(tenant) ON DELETE CASCADE;

ALTER TABLE perdure.api_tokens ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.console_sessions ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.deliveries ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.erasure_tasks ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.erasures ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.ledger ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.memories ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.memory_changes ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.memory_embeddings ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.memory_sources ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.memory_terms ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.memory_uses ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.oauth_values ENABLE ROW LEVEL SECURITY;

CREATE POLICY own_tenant ON perdure.api_tokens USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.console_sessions USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.deliveries USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.erasure_tasks USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.erasures USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.ledger USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.memories USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.memory_changes USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.memory_embeddings USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.memory_sources USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.memory_terms USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.memory_uses USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.oauth_values USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.partition_versions USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.partitions USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.payloads USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.queued_runs USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.request_turns USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.requests USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.resident_tasks USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.resident_triggers USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.residents USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.runs USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.secrets USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.tenant_limits USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.tenant_salts USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.vm_claims USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.vms USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.waits USING ((tenant = perdure.current_tenant()));

CREATE POLICY own_tenant ON perdure.webhooks USING ((tenant = perdure.current_tenant()));

ALTER TABLE perdure.partition_versions ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.partitions ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.payloads ENABLE ROW LEVEL SECURITY;

CREATE POLICY pending ON perdure.erasure_tasks FOR SELECT USING ((perdure.current_tenant() = ''::text));

CREATE POLICY pending ON perdure.erasures FOR SELECT USING ((perdure.current_tenant() = ''::text));

CREATE POLICY pending ON perdure.queued_runs FOR SELECT USING ((perdure.current_tenant() = ''::text));

ALTER TABLE perdure.queued_runs ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.request_turns ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.requests ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.resident_tasks ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.resident_triggers ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.residents ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.runs ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.secrets ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.tenant_limits ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.tenant_salts ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.vm_claims ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.vms ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.waits ENABLE ROW LEVEL SECURITY;

ALTER TABLE perdure.webhooks ENABLE ROW LEVEL SECURITY;

GRANT USAGE ON SCHEMA perdure TO perdure_worker;

GRANT SELECT ON TABLE perdure.runs TO perdure_worker;

GRANT INSERT(tenant) ON TABLE perdure.runs TO perdure_worker;

GRANT INSERT(id) ON TABLE perdure.runs TO perdure_worker;

GRANT INSERT(pipeline) ON TABLE perdure.runs TO perdure_worker;

GRANT INSERT(task_queue) ON TABLE perdure.runs TO perdure_worker;

GRANT INSERT(key) ON TABLE perdure.runs TO perdure_worker;

GRANT UPDATE(asleep) ON TABLE perdure.runs TO perdure_worker;

GRANT SELECT,INSERT,DELETE ON TABLE perdure.api_tokens TO perdure_worker;

GRANT SELECT,INSERT,DELETE ON TABLE perdure.console_sessions TO perdure_worker;

GRANT SELECT,DELETE ON TABLE perdure.deliveries TO perdure_worker;

GRANT UPDATE(attempts) ON TABLE perdure.deliveries TO perdure_worker;

GRANT UPDATE(due_at) ON TABLE perdure.deliveries TO perdure_worker;

GRANT UPDATE(last_error) ON TABLE perdure.deliveries TO perdure_worker;

GRANT SELECT ON TABLE perdure.erasure_exemptions TO perdure_worker;

GRANT SELECT,INSERT ON TABLE perdure.erasure_tasks TO perdure_worker;

GRANT UPDATE(found) ON TABLE perdure.erasure_tasks TO perdure_worker;

GRANT SELECT ON TABLE perdure.erasures TO perdure_worker;

GRANT UPDATE(touched_at) ON TABLE perdure.erasures TO perdure_worker;

GRANT UPDATE(cause) ON TABLE perdure.erasures TO perdure_worker;

GRANT UPDATE(memories) ON TABLE perdure.erasures TO perdure_worker;

GRANT SELECT ON TABLE perdure.grants TO perdure_worker;

GRANT SELECT ON TABLE perdure.ledger TO perdure_worker;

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

GRANT SELECT,INSERT ON TABLE perdure.payloads TO perdure_worker;

GRANT SELECT,INSERT,UPDATE ON TABLE perdure.pipelines TO perdure_worker;

GRANT SELECT,INSERT,DELETE,UPDATE ON TABLE perdure.queued_runs TO perdure_worker;

GRANT SELECT,INSERT,DELETE ON TABLE perdure.request_turns TO perdure_worker;

GRANT SELECT ON TABLE perdure.requests TO perdure_worker;

GRANT SELECT,INSERT,UPDATE ON TABLE perdure.resident_tasks TO perdure_worker;

GRANT SELECT,INSERT,DELETE,UPDATE ON TABLE perdure.resident_triggers TO perdure_worker;

GRANT SELECT,INSERT,UPDATE ON TABLE perdure.residents TO perdure_worker;

GRANT SELECT,INSERT,DELETE,UPDATE ON TABLE perdure.secrets TO perdure_worker;

GRANT SELECT,INSERT,UPDATE ON TABLE perdure.tenant_limits TO perdure_worker;

GRANT SELECT,INSERT ON TABLE perdure.tenant_salts TO perdure_worker;

GRANT SELECT,INSERT ON TABLE perdure.tenants TO perdure_worker;

GRANT SELECT,INSERT,DELETE,UPDATE ON TABLE perdure.vm_claims TO perdure_worker;

GRANT SELECT,INSERT,UPDATE ON TABLE perdure.vms TO perdure_worker;

GRANT SELECT ON TABLE perdure.waits TO perdure_worker;

GRANT SELECT,INSERT,DELETE ON TABLE perdure.webhooks TO perdure_worker;
