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
tok_3883fe3af6cf2b41	old-shop	a\\253\\276\\351\\245\\001^\\307\\301W\\214=e\\230\\344a\\310\\376\\233\\264\\371\\025\\233\\030\\247tK\\261`\\255\\021w	cfo	{approver}	2026-12-25 15:59:09.187245+00	\N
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
cc2c4058-f773-4dac-976a-04f739e1e394	1	2026-12-25 15:59:07.711513+00	0	old-shop	created	!run	\N	\N	\N	{"pipeline": "purchase", "task_queue": "released"}	\\231-\\037\\306?H!J}\\266:\\235\\261D\\371\\372
cc2c4058-f773-4dac-976a-04f739e1e394	2	2026-12-25 15:59:07.754651+00	0	old-shop	started	!run	\N	\N	\N	{"chain": "01a2aded-6bc5-725d-b995-dcc2cb9a9fa0", "owners": {"input": "input", "order": "order", "payment": "payment", "receipt": "receipt"}, "policy": "1", "version": "1"}	\\234A\\216Z\\263\\014\\241{\\011\\325[\\331z\\323\\221\\253
cc2c4058-f773-4dac-976a-04f739e1e394	3	2026-12-25 15:59:07.754651+00	0	old-shop	write	!input	input	\N	\N	{"prior": null, "reads": {}, "policy": "1", "version": 1, "partition": "input", "input_hash": "2757de99f75215127312e62aedf3f3fe", "agent_version": "1"}	\\231-\\037\\306?H!J}\\266:\\235\\261D\\371\\372
cc2c4058-f773-4dac-976a-04f739e1e394	4	2026-12-25 15:59:07.783277+00	0	old-shop	rebuild	order:0	order	order	agent	{"rate": 3.0, "room": 286697, "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
cc2c4058-f773-4dac-976a-04f739e1e394	5	2026-12-25 15:59:07.783277+00	0	old-shop	setup	order:0	order	order	\N	{}	\\325\\014\\025I&\\374Q\\257\\357&\\023\\233\\314\\025o$
cc2c4058-f773-4dac-976a-04f739e1e394	6	2026-12-25 15:59:07.783277+00	0	old-shop	intent	order:0	order	order	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 223, "scheduled": 1798214347.765}	?N\\223\\206\\2228>\\313\\332\\330Hx\\033\\311\\337E
cc2c4058-f773-4dac-976a-04f739e1e394	7	2026-12-25 15:59:07.832987+00	0	old-shop	completion	order:0	order	order	\N	{"tokens": 208, "prompt_tokens": 167}	dKm\\367\\260\\227,\\261\\261g0\\210\\017n\\260\\377
cc2c4058-f773-4dac-976a-04f739e1e394	8	2026-12-25 15:59:07.851298+00	0	old-shop	intent	order:0.0	order	order	\N	{"tool": "price", "effect": "read", "scheduled": 1798214347.846}	c\\014\\360'\\261V\\215\\321\\210\\361$\\207\\367)\\244\\270
cc2c4058-f773-4dac-976a-04f739e1e394	9	2026-12-25 15:59:07.853258+00	0	old-shop	completion	order:0.0	order	order	read	{"tool": "price", "intent": 8, "attempt": 8, "outcome": "ok"}	\\031\\217\\306\\366\\261h\\334\\274\\254\\266]9\\226\\275\\204\\302
cc2c4058-f773-4dac-976a-04f739e1e394	10	2026-12-25 15:59:07.871495+00	0	old-shop	intent	order:1	order	order	\N	{"add": [7, 9], "base": 0, "turn": 1, "upto": 0, "footprint": 238, "scheduled": 1798214347.866}	\N
cc2c4058-f773-4dac-976a-04f739e1e394	11	2026-12-25 15:59:07.876058+00	0	old-shop	completion	order:1	order	order	\N	{"tokens": 244, "prompt_tokens": 225}	h\\321[/\\177 \\010\\362\\257\\273\\200<)%a\\003
cc2c4058-f773-4dac-976a-04f739e1e394	12	2026-12-25 15:59:07.879417+00	0	old-shop	write	order:1	order	order	done	{"prior": null, "reads": {"input": 3}, "policy": "1", "version": 1, "footprint": 238, "partition": "order", "input_hash": "ac41c207118c1d211431018aa8ddaadf", "agent_version": "1"}	\\022\\220;Z\\231\\234\\322!*\\253\\306g\\245"\\273k
cc2c4058-f773-4dac-976a-04f739e1e394	13	2026-12-25 15:59:07.899703+00	0	old-shop	verdict	affordable	affordable	\N	verdict	{"passed": true, "policy": "1"}	\\206\\250\\230\\015\\223\\305=\\373R\\027\\243\\240\\251\\303\\367w
cc2c4058-f773-4dac-976a-04f739e1e394	14	2026-12-25 15:59:07.900778+00	0	old-shop	done	affordable	affordable	\N	done	{}	\N
cc2c4058-f773-4dac-976a-04f739e1e394	15	2026-12-25 15:59:07.916592+00	0	old-shop	rebuild	payment:0	payment	payment	agent	{"rate": 3.0, "room": 286829, "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
cc2c4058-f773-4dac-976a-04f739e1e394	16	2026-12-25 15:59:07.916592+00	0	old-shop	setup	payment:0	payment	payment	\N	{}	.\\234|$\\373-xv\\356\\255\\024\\204\\033\\026>g
cc2c4058-f773-4dac-976a-04f739e1e394	17	2026-12-25 15:59:07.916592+00	0	old-shop	intent	payment:0	payment	payment	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 179, "scheduled": 1798214347.91}	V_!d\\227\\303k\\211\\247\\340+\\340^\\022\\262\\360
cc2c4058-f773-4dac-976a-04f739e1e394	18	2026-12-25 15:59:07.920923+00	0	old-shop	completion	payment:0	payment	payment	\N	{"tokens": 173, "prompt_tokens": 134}	"\\225J\\245\\367\\357T\\272$\\371\\374\\007\\261\\244\\020\\204
cc2c4058-f773-4dac-976a-04f739e1e394	19	2026-12-25 15:59:07.94359+00	0	old-shop	request	payment:0.0	payment	payment	\N	{"kind": "approval", "tool": "pay", "policy": "1", "request": "req_a55f94496e355131"}	\\022\\2517\\003\\263\\342"l\\302\\241t\\032\\260\\272\\344\\375
cc2c4058-f773-4dac-976a-04f739e1e394	20	2026-12-25 15:59:08.067935+00	0	old-shop	decision	payment:0.0	payment	payment	\N	{"signal": "baeb639df118a4728c202735dcce82da", "status": "approved", "request": "req_a55f94496e355131"}	/\\256\\005\\012\\007\\220\\316\\375\\2564>\\333\\311=2\\217
cc2c4058-f773-4dac-976a-04f739e1e394	21	2026-12-25 15:59:08.08301+00	0	old-shop	observation	payment:0.0	payment	payment	read	{"tool": "price", "intent": 8, "outcome": "ok"}	\\031\\217\\306\\366\\261h\\334\\274\\254\\266]9\\226\\275\\204\\302
cc2c4058-f773-4dac-976a-04f739e1e394	22	2026-12-25 15:59:08.08301+00	0	old-shop	used	payment:0.0	payment	payment	\N	{"request": "req_a55f94496e355131"}	\N
cc2c4058-f773-4dac-976a-04f739e1e394	23	2026-12-25 15:59:08.08301+00	0	old-shop	intent	payment:0.0	payment	payment	effect	{"key": "28db6938-5c9d-5ea1-b37e-1822e2283acd", "tool": "pay", "effect": "idempotent", "scheduled": 1798214348.074}	Lo\\250&\\347\\246R\\327&\\347:J\\\\g\\362\\232
cc2c4058-f773-4dac-976a-04f739e1e394	24	2026-12-25 15:59:08.085303+00	0	old-shop	completion	payment:0.0	payment	payment	\N	{"tool": "pay", "intent": 23, "attempt": 23, "outcome": "ok"}	y<\\322\\357\\263i~pmH\\035\\247d\\241\\3218
cc2c4058-f773-4dac-976a-04f739e1e394	25	2026-12-25 15:59:08.100073+00	0	old-shop	intent	payment:1	payment	payment	\N	{"add": [18, 24], "base": 0, "turn": 1, "upto": 0, "footprint": 205, "scheduled": 1798214348.095}	\N
cc2c4058-f773-4dac-976a-04f739e1e394	26	2026-12-25 15:59:08.104307+00	0	old-shop	completion	payment:1	payment	payment	\N	{"tokens": 203, "prompt_tokens": 192}	\\347R\\324A_\\311\\\\S\\355\\020\\256T \\00776
cc2c4058-f773-4dac-976a-04f739e1e394	27	2026-12-25 15:59:08.106731+00	0	old-shop	write	payment:1	payment	payment	done	{"prior": null, "reads": {"input": 3, "order": 12}, "policy": "1", "version": 1, "footprint": 205, "partition": "payment", "input_hash": "36bdde21e562f0d6538b4cc3c86a7477", "agent_version": "1"}	y<\\322\\357\\263i~pmH\\035\\247d\\241\\3218
cc2c4058-f773-4dac-976a-04f739e1e394	28	2026-12-25 15:59:08.122247+00	0	old-shop	intent	receipt	receipt	\N	\N	{"key": "fc0bf88b-f3d4-5411-8cda-101a0dc9530a", "tool": "receipt", "effect": "pure", "scheduled": 1798214348.117}	\N
cc2c4058-f773-4dac-976a-04f739e1e394	29	2026-12-25 15:59:08.124771+00	0	old-shop	file	!file:9345717a414feafbdafef1d9752ab33c	\N	\N	file	{"bytes": 11}	02nA\\337\\210\\204\\257\\271\\336\\213\\214\\345\\00175
cc2c4058-f773-4dac-976a-04f739e1e394	30	2026-12-25 15:59:08.126571+00	0	old-shop	completion	receipt	receipt	\N	\N	{"tool": "receipt", "intent": 28, "attempt": 28, "outcome": "ok"}	\\224x\\006\\222\\241+\\012\\373\\277NyH>\\0162@
cc2c4058-f773-4dac-976a-04f739e1e394	31	2026-12-25 15:59:08.126571+00	0	old-shop	write	receipt	receipt	\N	done	{"prior": null, "reads": {"payment": 27}, "policy": "1", "version": 1, "partition": "receipt", "input_hash": "a463adbd3b07a8df8ef05e916446cc87", "agent_version": "1"}	\\224x\\006\\222\\241+\\012\\373\\277NyH>\\0162@
cc2c4058-f773-4dac-976a-04f739e1e394	32	2026-12-25 15:59:08.139498+00	0	old-shop	ended	!run	\N	\N	\N	{"status": "completed"}	 I\\303Q\\336\\213\\267$\\011\\2703W \\002'y
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	1	2026-12-25 15:59:08.153789+00	0	old-shop	created	!run	\N	\N	\N	{"pipeline": "purchase", "task_queue": "released"}	\\317Yz\\000\\014\\014\\335\\301\\001l\\213(\\314xK\\361
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	2	2026-12-25 15:59:08.168946+00	0	old-shop	started	!run	\N	\N	\N	{"chain": "01a2aded-6d7d-7081-830f-ae9a3b7dc90b", "owners": {"input": "input", "order": "order", "payment": "payment", "receipt": "receipt"}, "policy": "1", "version": "1"}	\\033\\274\\344\\240xa\\341\\213Jv\\255\\270\\335\\275\\360\\313
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	3	2026-12-25 15:59:08.168946+00	0	old-shop	write	!input	input	\N	\N	{"prior": null, "reads": {}, "policy": "1", "version": 1, "partition": "input", "input_hash": "0416f9b9a3a42193302439ce2ee7bccc", "agent_version": "1"}	\\317Yz\\000\\014\\014\\335\\301\\001l\\213(\\314xK\\361
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	4	2026-12-25 15:59:08.182121+00	0	old-shop	rebuild	order:0	order	order	agent	{"rate": 3.0, "room": 286697, "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	5	2026-12-25 15:59:08.182121+00	0	old-shop	setup	order:0	order	order	\N	{}	\\2279!\\270\\371\\306Q\\260w\\324"*cW\\210\\205
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	6	2026-12-25 15:59:08.182121+00	0	old-shop	intent	order:0	order	order	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 223, "scheduled": 1798214348.176}	\\2079\\366cWe\\203\\336\\270E[Z\\374c\\2369
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	7	2026-12-25 15:59:08.186184+00	0	old-shop	completion	order:0	order	order	\N	{"tokens": 208, "prompt_tokens": 167}	\\230\\236\\200,O\\374\\256\\207\\350\\217g\\321\\346\\253\\031!
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	8	2026-12-25 15:59:08.202218+00	0	old-shop	intent	order:0.0	order	order	\N	{"tool": "price", "effect": "read", "scheduled": 1798214348.198}	?}\\324\\347\\254\\263+\\327\\275\\000\\376\\226Z\\237n\\364
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	9	2026-12-25 15:59:08.203984+00	0	old-shop	completion	order:0.0	order	order	read	{"tool": "price", "intent": 8, "attempt": 8, "outcome": "ok"}	~?\\241\\024\\221\\177`\\227\\033\\262\\273\\014\\331\\217\\336W
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	10	2026-12-25 15:59:08.218057+00	0	old-shop	intent	order:1	order	order	\N	{"add": [7, 9], "base": 0, "turn": 1, "upto": 0, "footprint": 238, "scheduled": 1798214348.214}	\N
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	11	2026-12-25 15:59:08.222203+00	0	old-shop	completion	order:1	order	order	\N	{"tokens": 244, "prompt_tokens": 225}	\\274!\\267\\021)\\3538\\275'\\023/!\\300\\2435\\311
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	12	2026-12-25 15:59:08.224439+00	0	old-shop	write	order:1	order	order	done	{"prior": null, "reads": {"input": 3}, "policy": "1", "version": 1, "footprint": 238, "partition": "order", "input_hash": "00f08c1b076c3b8b892d471a28bb7477", "agent_version": "1"}	\\020C\\323\\231\\224\\034\\316`\\355\\351\\247vl>:\\276
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	13	2026-12-25 15:59:08.239244+00	0	old-shop	verdict	affordable	affordable	\N	verdict	{"passed": true, "policy": "1"}	\\355P){\\367\\271K1\\230\\255\\235n\\367\\334Q\\011
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	14	2026-12-25 15:59:08.240229+00	0	old-shop	done	affordable	affordable	\N	done	{}	\N
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	15	2026-12-25 15:59:08.254624+00	0	old-shop	rebuild	payment:0	payment	payment	agent	{"rate": 3.0, "room": 286829, "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	16	2026-12-25 15:59:08.254624+00	0	old-shop	setup	payment:0	payment	payment	\N	{}	I\\333B\\351\\375\\227\\3167\\226Av}\\257\\036\\307\\376
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	17	2026-12-25 15:59:08.254624+00	0	old-shop	intent	payment:0	payment	payment	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 179, "scheduled": 1798214348.249}	!\\261\\230\\206"\\010\\266ZPq\\346\\363\\343\\355K"
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	18	2026-12-25 15:59:08.258747+00	0	old-shop	completion	payment:0	payment	payment	\N	{"tokens": 173, "prompt_tokens": 134}	\\327_\\311\\024\\201\\33681\\263t\\262\\321\\340N\\035\\362
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	19	2026-12-25 15:59:08.279623+00	0	old-shop	request	payment:0.0	payment	payment	\N	{"kind": "approval", "tool": "pay", "policy": "1", "request": "req_585130d61a555c3b"}	\\224v\\267\\231\\335\\311\\206E7Z\\210\\336\\032[r\\234
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	20	2026-12-25 15:59:08.394136+00	0	old-shop	decision	payment:0.0	payment	payment	\N	{"signal": "d13a98ae75f69b23e8f2cf68212a5b57", "status": "approved", "request": "req_585130d61a555c3b"}	\\303\\347%\\365\\327q`\\236\\354\\025~\\363\\353\\325\\304\\353
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	21	2026-12-25 15:59:08.42573+00	0	old-shop	observation	payment:0.0	payment	payment	read	{"tool": "price", "intent": 8, "outcome": "ok"}	~?\\241\\024\\221\\177`\\227\\033\\262\\273\\014\\331\\217\\336W
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	22	2026-12-25 15:59:08.42573+00	0	old-shop	used	payment:0.0	payment	payment	\N	{"request": "req_585130d61a555c3b"}	\N
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	23	2026-12-25 15:59:08.42573+00	0	old-shop	intent	payment:0.0	payment	payment	effect	{"key": "993187da-6b7b-5a68-baf8-ea8c6bafae39", "tool": "pay", "effect": "idempotent", "scheduled": 1798214348.409}	Y\\227\\245\\2047\\003\\206~2\\\\4\\323\\357S\\215k
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	24	2026-12-25 15:59:08.428049+00	0	old-shop	completion	payment:0.0	payment	payment	\N	{"tool": "pay", "intent": 23, "attempt": 23, "outcome": "ok"}	\\367\\217\\025z%\\352A\\353\\236\\260\\273(\\371}\\3254
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	25	2026-12-25 15:59:08.443935+00	0	old-shop	intent	payment:1	payment	payment	\N	{"add": [18, 24], "base": 0, "turn": 1, "upto": 0, "footprint": 205, "scheduled": 1798214348.439}	\N
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	26	2026-12-25 15:59:08.448409+00	0	old-shop	completion	payment:1	payment	payment	\N	{"tokens": 203, "prompt_tokens": 192}	!\\216Y\\254\\311\\204x\\3371+\\272g-\\216\\003Z
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	27	2026-12-25 15:59:08.451468+00	0	old-shop	write	payment:1	payment	payment	done	{"prior": null, "reads": {"input": 3, "order": 12}, "policy": "1", "version": 1, "footprint": 205, "partition": "payment", "input_hash": "65f9656f38a75d3344ef8011e4e41f3b", "agent_version": "1"}	\\367\\217\\025z%\\352A\\353\\236\\260\\273(\\371}\\3254
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	28	2026-12-25 15:59:08.468101+00	0	old-shop	intent	receipt	receipt	\N	\N	{"key": "eb156f07-79eb-5904-9cac-1aa7de583d9b", "tool": "receipt", "effect": "pure", "scheduled": 1798214348.463}	\N
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	29	2026-12-25 15:59:08.469941+00	0	old-shop	file	!file:5c84bda41abcbb2918741dac8c89d029	\N	\N	file	{"bytes": 11}	\\377\\212j\\300\\2565\\200s\\313\\021|<\\177\\011\\376\\362
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	30	2026-12-25 15:59:08.471644+00	0	old-shop	completion	receipt	receipt	\N	\N	{"tool": "receipt", "intent": 28, "attempt": 28, "outcome": "ok"}	@8\\027\\256s\\273\\262\\352\\325\\365j~\\033G\\033\\213
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	31	2026-12-25 15:59:08.471644+00	0	old-shop	write	receipt	receipt	\N	done	{"prior": null, "reads": {"payment": 27}, "policy": "1", "version": 1, "partition": "receipt", "input_hash": "0dea97dcdb5bb78231af64f61970c9d3", "agent_version": "1"}	@8\\027\\256s\\273\\262\\352\\325\\365j~\\033G\\033\\213
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	32	2026-12-25 15:59:08.486626+00	0	old-shop	ended	!run	\N	\N	\N	{"status": "completed"}	\\336\\371-\\026\\026\\314\\375\\241\\005\\275\\013\\012JGx\\253
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	34	2026-12-25 15:59:08.535982+00	1	old-shop	attached	!run	\N	\N	\N	{"chain": "ec2d321d-9afd-451a-915d-e06488c956ac"}	\N
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	35	2026-12-25 15:59:08.552059+00	1	old-shop	rebuild	payment:0	payment	payment	agent	{"rate": 3.0, "room": 286776, "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	36	2026-12-25 15:59:08.552059+00	1	old-shop	setup	payment:0	payment	payment	\N	{}	I\\333B\\351\\375\\227\\3167\\226Av}\\257\\036\\307\\376
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	37	2026-12-25 15:59:08.552059+00	1	old-shop	intent	payment:0	payment	payment	\N	{"base": 0, "turn": 0, "upto": 33, "footprint": 227, "scheduled": 1798214348.544}	\\013Av\\014\\254\\340\\206d\\004\\344\\251pf\\177*9
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	38	2026-12-25 15:59:08.558142+00	1	old-shop	completion	payment:0	payment	payment	\N	{"tokens": 209, "prompt_tokens": 170}	\\327_\\311\\024\\201\\33681\\263t\\262\\321\\340N\\035\\362
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	39	2026-12-25 15:59:08.577928+00	1	old-shop	request	payment:0.0	payment	payment	\N	{"kind": "approval", "tool": "pay", "policy": "1", "repeats": 23, "request": "req_5eb3bae8d0cc00dc"}	\\014\\023\\015\\015\\346\\234\\323\\001\\277\\265\\357~\\316\\350\\342\\377
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	10	2026-12-25 15:59:09.105702+00	0	old-shop	remembered	aide:0.1	aide	aide	\N	{"memory": "m_11f29f785423c8", "verdict": "written"}	\N
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	33	2026-12-25 15:59:08.508722+00	0	old-shop	rollback	!run	\N	\N	notice	{"to": 14, "undo": false, "undone": "{[15,29),[30,32)}"}	\\336\\017\\305K\\036\\363\\247\\322KD<.\\210k\\3378
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	1	2026-12-25 15:59:08.639607+00	0	old-shop	created	!run	\N	\N	\N	{"pipeline": "purchase", "task_queue": "released"}	D,\\020\\336\\375%(g\\250\\275\\262.\\255\\224f\\363
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	2	2026-12-25 15:59:08.670936+00	0	old-shop	started	!run	\N	\N	\N	{"chain": "01a2aded-6f62-7eac-bd0f-8ae16bfde4af", "owners": {"input": "input", "order": "order", "payment": "payment", "receipt": "receipt"}, "policy": "1", "version": "1"}	\\364\\322\\306k\\305b\\3104I`\\226<k\\036\\3107
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	3	2026-12-25 15:59:08.670936+00	0	old-shop	write	!input	input	\N	\N	{"prior": null, "reads": {}, "policy": "1", "version": 1, "partition": "input", "input_hash": "b8adb4944ddddf1947bdca6f0d56045b", "agent_version": "1"}	D,\\020\\336\\375%(g\\250\\275\\262.\\255\\224f\\363
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	4	2026-12-25 15:59:08.68785+00	0	old-shop	rebuild	order:0	order	order	agent	{"rate": 3.0, "room": 286723, "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	5	2026-12-25 15:59:08.68785+00	0	old-shop	setup	order:0	order	order	\N	{}	\\022F~9\\320\\375\\003h'\\213;\\221\\203A\\233a
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	6	2026-12-25 15:59:08.68785+00	0	old-shop	intent	order:0	order	order	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 214, "scheduled": 1798214348.679}	\\361\\347\\301 \\240\\323/M\\364\\325\\314\\245\\262\\353\\325\\003
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	7	2026-12-25 15:59:08.692976+00	0	old-shop	completion	order:0	order	order	\N	{"tokens": 201, "prompt_tokens": 160}	\\033\\345\\346&\\361Q\\260\\245\\367Nm\\213J\\007\\253[
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	8	2026-12-25 15:59:08.708439+00	0	old-shop	intent	order:0.0	order	order	\N	{"tool": "price", "effect": "read", "scheduled": 1798214348.704}	\\235\\343\\356\\265\\235L\\020\\325T\\030\\231\\2158\\236*\\312
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	9	2026-12-25 15:59:08.710354+00	0	old-shop	completion	order:0.0	order	order	read	{"tool": "price", "intent": 8, "attempt": 8, "outcome": "ok"}	B\\230\\234\\261c\\011\\300t\\255:r\\203J\\234\\023\\331
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	10	2026-12-25 15:59:08.724394+00	0	old-shop	intent	order:1	order	order	\N	{"add": [7, 9], "base": 0, "turn": 1, "upto": 0, "footprint": 231, "scheduled": 1798214348.719}	\N
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	11	2026-12-25 15:59:08.728505+00	0	old-shop	completion	order:1	order	order	\N	{"tokens": 238, "prompt_tokens": 219}	\\357\\3111K&\\371R\\011\\377\\3056\\007\\211<\\352\\017
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	12	2026-12-25 15:59:08.731269+00	0	old-shop	write	order:1	order	order	done	{"prior": null, "reads": {"input": 3}, "policy": "1", "version": 1, "footprint": 231, "partition": "order", "input_hash": "2fe66ebb303efc9d020362e4926781fd", "agent_version": "1"}	\\246\\362*\\256\\204\\217o\\342\\261\\361\\327\\234\\375M\\023<
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	13	2026-12-25 15:59:08.751849+00	0	old-shop	verdict	affordable	affordable	\N	verdict	{"passed": true, "policy": "1"}	D\\277\\2260[I\\365\\206\\200]\\016\\007C;\\341L
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	14	2026-12-25 15:59:08.752813+00	0	old-shop	done	affordable	affordable	\N	done	{}	\N
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	15	2026-12-25 15:59:08.768741+00	0	old-shop	rebuild	payment:0	payment	payment	agent	{"rate": 3.0, "room": 286855, "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	16	2026-12-25 15:59:08.768741+00	0	old-shop	setup	payment:0	payment	payment	\N	{}	W\\036k\\334B\\271\\251\\334u\\320\\315\\354Kv\\023\\262
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	17	2026-12-25 15:59:08.768741+00	0	old-shop	intent	payment:0	payment	payment	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 170, "scheduled": 1798214348.762}	\\214\\201#\\031\\307\\274\\220z\\212\\373J\\022\\211\\211;\\301
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	18	2026-12-25 15:59:08.772798+00	0	old-shop	completion	payment:0	payment	payment	\N	{"tokens": 166, "prompt_tokens": 127}	\\202\\233\\355mK\\234\\257\\332i\\010A\\244\\025\\034{\\011
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	19	2026-12-25 15:59:08.796245+00	0	old-shop	request	payment:0.0	payment	payment	\N	{"kind": "approval", "tool": "pay", "policy": "1", "request": "req_9ee02caa22b11928"}	C\\034c\\015\\355\\223\\201\\252\\212\\240vq:\\266h\\324
faef30e9-59b9-49eb-8a5f-408226f92c03	1	2026-12-25 15:59:08.859342+00	0	old-shop	created	!run	\N	\N	\N	{"pipeline": "post", "task_queue": "released"}	\\201\\267\\035\\240/\\275\\3105\\214E\\200\\204\\271\\344\\253\\327
faef30e9-59b9-49eb-8a5f-408226f92c03	2	2026-12-25 15:59:08.874526+00	0	old-shop	started	!run	\N	\N	\N	{"chain": "01a2aded-703e-78fb-abac-492ebc511f8d", "owners": {"input": "input", "letter": "letter"}, "policy": "1", "version": "1"}	\\031\\260c\\227r\\275l\\215\\024\\346\\327\\352\\004-\\203\\315
faef30e9-59b9-49eb-8a5f-408226f92c03	3	2026-12-25 15:59:08.874526+00	0	old-shop	write	!input	input	\N	\N	{"prior": null, "reads": {}, "policy": "1", "version": 1, "partition": "input", "input_hash": "9f45774d03a591d92ccea56b26e7bb0d", "agent_version": "1"}	\\201\\267\\035\\240/\\275\\3105\\214E\\200\\204\\271\\344\\253\\327
faef30e9-59b9-49eb-8a5f-408226f92c03	4	2026-12-25 15:59:08.884978+00	0	old-shop	intent	letter	letter	\N	effect	{"key": "ba01cdb2-d6a7-5620-ba57-0b768403b5e6", "tool": "letter", "effect": "once", "scheduled": 1798214348.88}	V3Y\\001\\347\\343\\210\\311wW\\020\\352\\211R\\337\\310
faef30e9-59b9-49eb-8a5f-408226f92c03	5	2026-12-25 15:59:08.886762+00	0	old-shop	error	letter	letter	\N	\N	{"tool": "letter", "intent": 4, "attempt": 4, "outcome": "error"}	\\321\\351'"\\276\\272f\\200-\\275}\\312\\222\\344-\\301
faef30e9-59b9-49eb-8a5f-408226f92c03	6	2026-12-25 15:59:08.888942+00	0	old-shop	doubt	letter	letter	\N	\N	{"intent": 4}	\\321\\351'"\\276\\272f\\200-\\275}\\312\\222\\344-\\301
faef30e9-59b9-49eb-8a5f-408226f92c03	7	2026-12-25 15:59:08.889631+00	0	old-shop	request	letter	letter	\N	\N	{"kind": "in_doubt", "tool": "letter", "intent": 4, "request": "req_f749ca251da1d4e5"}	\\014"\\300/\\003\\242s\\303\\002\\244r4\\271v\\231U
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	1	2026-12-25 15:59:08.994538+00	0	old-shop	created	!run	\N	\N	\N	{"pipeline": "assist", "task_queue": "released"}	k\\263\\312\\006\\220\\251\\236\\373-\\023'\\023\\201\\234\\343\\026
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	2	2026-12-25 15:59:09.022417+00	0	old-shop	started	!run	\N	\N	\N	{"chain": "01a2aded-70cd-78e8-8099-b1295a5ab19a", "owners": {"aide": "aide", "input": "input"}, "policy": "1", "version": "1"}	\\205Z;\\332\\346\\317\\345Bn\\314\\200\\025I\\0250-
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	3	2026-12-25 15:59:09.022417+00	0	old-shop	write	!input	input	\N	\N	{"prior": null, "reads": {}, "policy": "1", "version": 1, "partition": "input", "input_hash": "f8496cf89d455dfa2287272c07bfe8cf", "agent_version": "1"}	 \\365eX\\313C\\024i\\364\\264\\202\\255\\331\\212V\\300
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	4	2026-12-25 15:59:09.057701+00	0	old-shop	rebuild	aide:0	aide	aide	agent	{"rate": 3.0, "room": 284721, "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	5	2026-12-25 15:59:09.057701+00	0	old-shop	setup	aide:0	aide	aide	\N	{}	G\\004u\\257\\212L\\200\\316\\264\\271\\260\\204\\035\\262\\323B
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	6	2026-12-25 15:59:09.057701+00	0	old-shop	intent	aide:0	aide	aide	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 871, "scheduled": 1798214349.028}	\\223\\036y\\0105b}\\030|\\355*8\\365\\346g\\371
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	7	2026-12-25 15:59:09.062588+00	0	old-shop	completion	aide:0	aide	aide	\N	{"tokens": 780, "prompt_tokens": 691}	\\377\\247\\275P\\337\\323v\\322q\\007\\374\\356/6\\375\\217
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	8	2026-12-25 15:59:09.095013+00	0	old-shop	remembered	aide:0.0	aide	aide	\N	{"memory": "m_575e58813bf721", "verdict": "written", "authority": "agent"}	\N
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	9	2026-12-25 15:59:09.095013+00	0	old-shop	completion	aide:0.0	aide	aide	\N	{"tool": "remember", "outcome": "ok"}	i?j\\257\\022\\243\\233r\\267\\017~\\2367\\247\\313T
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	11	2026-12-25 15:59:09.105702+00	0	old-shop	completion	aide:0.1	aide	aide	\N	{"tool": "remind", "outcome": "ok"}	\\226PDn\\240\\010\\303B\\336\\317\\224ir_\\265e
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	12	2026-12-25 15:59:09.118651+00	0	old-shop	intent	aide:1	aide	aide	\N	{"add": [7, 9, 11], "base": 0, "turn": 1, "upto": 0, "footprint": 870, "scheduled": 1798214349.115}	\N
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	13	2026-12-25 15:59:09.122158+00	0	old-shop	completion	aide:1	aide	aide	\N	{"tokens": 845, "prompt_tokens": 835}	\\322\\346b\\211:\\027\\317\\206\\037\\372\\375\\214\\216\\221\\221\\254
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	14	2026-12-25 15:59:09.124166+00	0	old-shop	write	aide:1	aide	aide	done	{"prior": null, "reads": {"input": 3}, "policy": "1", "version": 1, "footprint": 870, "partition": "aide", "input_hash": "ba56354dcca6f352f18bf77bb828523a", "agent_version": "1"}	Nu\\232\\224\\270\\247\\011\\202)\\306\\327\\214\\305W\\306\\303
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	15	2026-12-25 15:59:09.135293+00	0	old-shop	ended	!run	\N	\N	\N	{"status": "completed"}	\\251K\\010_\\246#\\334\\300)+\\0028\\363\\252\\324Y
\.

COPY perdure.memories (id, tenant, number, scope, tier, authority, status, subject, body, terms, clues, run, author, watches, valid_from, valid_until, at, successor, embedded, spared) FROM stdin;
m_575e58813bf721	old-shop	1	/aide	semantic	agent	active	drink	"The user drinks green tea."	{drink,green,tea,user}	{drink,tea,user,green}	7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	aide	{"code/released/assist/policy": "1"}	2026-12-25 15:59:09.09016+00	\N	2026-12-25 15:59:09.09016+00	\N		f
m_11f29f785423c8	old-shop	2	/aide	commitment	agent	active	on the event tea_is_low	"Order more tea."	{event,low,order,tea}	{tea,order}	7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	aide	{}	2026-12-25 15:59:09.097794+00	\N	2026-12-25 15:59:09.097794+00	\N		f
m_e06f2bfc8ea256	old-shop	3	/aide	episodic	agent	active	\N	"Message: I drink green tea. | Answer: Noted."	{answer,drink,green,messag,note,tea}	{drink,tea,green}	7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	aide	{}	2026-12-25 15:59:09.150528+00	\N	2026-12-25 15:59:09.150528+00	\N		f
\.

COPY perdure.memory_changes (tenant, memory, number, at, status, author, why) FROM stdin;
old-shop	m_575e58813bf721	1	2026-12-25 15:59:09.09016+00	active	aide	written
old-shop	m_11f29f785423c8	2	2026-12-25 15:59:09.097794+00	active	aide	written
old-shop	m_e06f2bfc8ea256	3	2026-12-25 15:59:09.150528+00	active	aide	written
\.

COPY perdure.memory_embeddings (tenant, memory, scope, model, dimensions, embedding) FROM stdin;
\.

COPY perdure.memory_sources (tenant, memory, source) FROM stdin;
old-shop	m_e06f2bfc8ea256	m_575e58813bf721
old-shop	m_e06f2bfc8ea256	m_11f29f785423c8
\.

COPY perdure.memory_terms (tenant, scope, term, number) FROM stdin;
old-shop	/aide	drink	1
old-shop	/aide	green	1
old-shop	/aide	tea	1
old-shop	/aide	user	1
old-shop	/aide	event	2
old-shop	/aide	low	2
old-shop	/aide	order	2
old-shop	/aide	tea	2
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
1	2026-12-25 15:59:05.512224+00
2	2026-12-25 15:59:05.512224+00
3	2026-12-25 15:59:05.512224+00
4	2026-12-25 15:59:05.512224+00
5	2026-12-25 15:59:05.512224+00
\.

COPY perdure.oauth_values (tenant, key, sealed, expires_at) FROM stdin;
\.

COPY perdure.partition_versions (run, tenant, name, version, seq, base, writer, agent, agent_version, written_at, input_hash, prior_version, policy_version) FROM stdin;
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	input	1	3	input	input	\N	1	2026-12-25 15:59:07.754651+00	2757de99f75215127312e62aedf3f3fe	\N	1
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	order	1	12	order	order	order	1	2026-12-25 15:59:07.879417+00	ac41c207118c1d211431018aa8ddaadf	\N	1
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	payment	1	27	payment	payment	payment	1	2026-12-25 15:59:08.106731+00	36bdde21e562f0d6538b4cc3c86a7477	\N	1
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	receipt	1	31	receipt	receipt	\N	1	2026-12-25 15:59:08.126571+00	a463adbd3b07a8df8ef05e916446cc87	\N	1
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	input	1	3	input	input	\N	1	2026-12-25 15:59:08.168946+00	0416f9b9a3a42193302439ce2ee7bccc	\N	1
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	order	1	12	order	order	order	1	2026-12-25 15:59:08.224439+00	00f08c1b076c3b8b892d471a28bb7477	\N	1
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	payment	1	27	payment	payment	payment	1	2026-12-25 15:59:08.451468+00	65f9656f38a75d3344ef8011e4e41f3b	\N	1
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	receipt	1	31	receipt	receipt	\N	1	2026-12-25 15:59:08.471644+00	0dea97dcdb5bb78231af64f61970c9d3	\N	1
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	old-shop	input	1	3	input	input	\N	1	2026-12-25 15:59:08.670936+00	b8adb4944ddddf1947bdca6f0d56045b	\N	1
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	old-shop	order	1	12	order	order	order	1	2026-12-25 15:59:08.731269+00	2fe66ebb303efc9d020362e4926781fd	\N	1
faef30e9-59b9-49eb-8a5f-408226f92c03	old-shop	input	1	3	input	input	\N	1	2026-12-25 15:59:08.874526+00	9f45774d03a591d92ccea56b26e7bb0d	\N	1
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	old-shop	input	1	3	input	input	\N	1	2026-12-25 15:59:09.022417+00	f8496cf89d455dfa2287272c07bfe8cf	\N	1
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	old-shop	aide	1	14	aide	aide	aide	1	2026-12-25 15:59:09.124166+00	ba56354dcca6f352f18bf77bb828523a	\N	1
\.

COPY perdure.partitions (run, tenant, name, owner) FROM stdin;
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	input	input
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	order	order
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	payment	payment
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	receipt	receipt
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	input	input
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	order	order
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	payment	payment
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	receipt	receipt
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	old-shop	input	input
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	old-shop	order	order
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	old-shop	payment	payment
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	old-shop	receipt	receipt
faef30e9-59b9-49eb-8a5f-408226f92c03	old-shop	input	input
faef30e9-59b9-49eb-8a5f-408226f92c03	old-shop	letter	letter
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	old-shop	aide	aide
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	old-shop	input	input
\.

COPY perdure.payloads (run, tenant, hash, body) FROM stdin;
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	\\231-\\037\\306?H!J}\\266:\\235\\261D\\371\\372	"Zo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211"
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	\\234A\\216Z\\263\\014\\241{\\011\\325[\\331z\\323\\221\\253	{"plan":{"pipeline":"purchase","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"order","reads":{"input":"input"},"gives":"order"},{"kind":"check","name":"affordable","reads":{"order":"order"}},{"kind":"agent","name":"payment","reads":{"input":"input","order":"order"},"guards":["affordable"],"gives":"payment"},{"kind":"step","name":"receipt","reads":{"payment":"payment"},"guards":["affordable"],"gives":"receipt"}],"gives":"receipt"},"output":"payment","partitions":{"input":{"owner":"input"},"order":{"owner":"order"},"payment":{"owner":"payment"},"receipt":{"owner":"receipt"}}},"constraints":[{"id":"c-0e7318","text":"Never spend more than $5,000.","agent":null}]}
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	\\325\\014\\025I&\\374Q\\257\\357&\\023\\233\\314\\025o$	{"model":"scripted","tools":[{"type":"function","function":{"name":"price","description":"Look up a price, in cents.","parameters":{"additionalProperties":false,"properties":{"item":{"type":"string"}},"required":["item"],"type":"object"}}}]}
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	?N\\223\\206\\2228>\\313\\332\\330Hx\\033\\311\\337E	[{"role":"system","content":"Price the item.\\\\n\\\\nWhen you are done, reply with nothing but JSON that fits this schema:\\\\n{\\\\"properties\\\\":{\\\\"item\\\\":{\\\\"type\\\\":\\\\"string\\\\"},\\\\"cents\\\\":{\\\\"type\\\\":\\\\"integer\\\\"}},\\\\"required\\\\":[\\\\"item\\\\",\\\\"cents\\\\"],\\\\"title\\\\":\\\\"Order\\\\",\\\\"type\\\\":\\\\"object\\\\"}"},{"role":"user","content":"# Mission\\\\n## input\\\\nZo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	dKm\\367\\260\\227,\\261\\261g0\\210\\017n\\260\\377	{"content":null,"calls":[{"id":"call_0_0","name":"price","arguments":"{\\\\"item\\\\": \\\\"laptops\\\\"}"}]}
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	c\\014\\360'\\261V\\215\\321\\210\\361$\\207\\367)\\244\\270	{"item":"laptops"}
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	\\031\\217\\306\\366\\261h\\334\\274\\254\\266]9\\226\\275\\204\\302	120000
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	h\\321[/\\177 \\010\\362\\257\\273\\200<)%a\\003	{"content":"{\\\\"item\\\\": \\\\"laptops\\\\", \\\\"cents\\\\": 120000}","calls":[]}
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	\\022\\220;Z\\231\\234\\322!*\\253\\306g\\245"\\273k	{"item":"laptops","cents":120000}
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	\\206\\250\\230\\015\\223\\305=\\373R\\027\\243\\240\\251\\303\\367w	{"partitions":{"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[],"policy":"1","compressed":false,"arguments":{"order":{"item":"laptops","cents":120000}},"error":null}
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	.\\234|$\\373-xv\\356\\255\\024\\204\\033\\026>g	{"model":"scripted","tools":[{"type":"function","function":{"name":"pay","description":"Pay.","parameters":{"additionalProperties":false,"properties":{"cents":{"type":"integer"}},"required":["cents"],"type":"object"}}}]}
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	V_!d\\227\\303k\\211\\247\\340+\\340^\\022\\262\\360	[{"role":"system","content":"Pay for the order."},{"role":"user","content":"# Mission\\\\n## input\\\\nZo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211\\\\n\\\\n## order (version 1, written by order at 2026-12-25 15:59 UTC, policy 1)\\\\n{\\\\"item\\\\":\\\\"laptops\\\\",\\\\"cents\\\\":120000}\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	"\\225J\\245\\367\\357T\\272$\\371\\374\\007\\261\\244\\020\\204	{"content":null,"calls":[{"id":"call_0_0","name":"pay","arguments":"{\\\\"cents\\\\": 120000}"}]}
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	\\022\\2517\\003\\263\\342"l\\302\\241t\\032\\260\\272\\344\\375	{"partitions":{"input":{"version":1,"seq":3,"value":"Zo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211"},"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[{"seq":9,"at":"2026-12-25T15:59:07.853258+00:00","hash":"198fc6f6b168dcbcacb65d3996bd84c2","step":"order","tool":"price","arguments":{"item":"laptops"}}],"policy":"1","compressed":false,"arguments":{"cents":120000},"changes":[],"description":"Pay."}
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	/\\256\\005\\012\\007\\220\\316\\375\\2564>\\333\\311=2\\217	{"by":"cfo","reason":"Within budget.","happened":null}
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	Lo\\250&\\347\\246R\\327&\\347:J\\\\g\\362\\232	{"cents":120000}
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	y<\\322\\357\\263i~pmH\\035\\247d\\241\\3218	"paid 120000"
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	\\347R\\324A_\\311\\\\S\\355\\020\\256T \\00776	{"content":"paid 120000","calls":[]}
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	02nA\\337\\210\\204\\257\\271\\336\\213\\214\\345\\00175	{"sha256":"4509c7a27da32e56eb62f4e8ec728021a00a839d01e064500a2db5be794e3c4a","base64":"cGFpZCAxMjAwMDA="}
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	\\224x\\006\\222\\241+\\012\\373\\277NyH>\\0162@	{"path":"receipt.txt","sha256":"4509c7a27da32e56eb62f4e8ec728021a00a839d01e064500a2db5be794e3c4a","size":11}
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	 I\\303Q\\336\\213\\267$\\011\\2703W \\002'y	{"result":"paid 120000"}
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	\\317Yz\\000\\014\\014\\335\\301\\001l\\213(\\314xK\\361	"Zo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211"
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	\\033\\274\\344\\240xa\\341\\213Jv\\255\\270\\335\\275\\360\\313	{"plan":{"pipeline":"purchase","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"order","reads":{"input":"input"},"gives":"order"},{"kind":"check","name":"affordable","reads":{"order":"order"}},{"kind":"agent","name":"payment","reads":{"input":"input","order":"order"},"guards":["affordable"],"gives":"payment"},{"kind":"step","name":"receipt","reads":{"payment":"payment"},"guards":["affordable"],"gives":"receipt"}],"gives":"receipt"},"output":"payment","partitions":{"input":{"owner":"input"},"order":{"owner":"order"},"payment":{"owner":"payment"},"receipt":{"owner":"receipt"}}},"constraints":[{"id":"c-0e7318","text":"Never spend more than $5,000.","agent":null}]}
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	\\2279!\\270\\371\\306Q\\260w\\324"*cW\\210\\205	{"model":"scripted","tools":[{"type":"function","function":{"name":"price","description":"Look up a price, in cents.","parameters":{"additionalProperties":false,"properties":{"item":{"type":"string"}},"required":["item"],"type":"object"}}}]}
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	\\2079\\366cWe\\203\\336\\270E[Z\\374c\\2369	[{"role":"system","content":"Price the item.\\\\n\\\\nWhen you are done, reply with nothing but JSON that fits this schema:\\\\n{\\\\"properties\\\\":{\\\\"item\\\\":{\\\\"type\\\\":\\\\"string\\\\"},\\\\"cents\\\\":{\\\\"type\\\\":\\\\"integer\\\\"}},\\\\"required\\\\":[\\\\"item\\\\",\\\\"cents\\\\"],\\\\"title\\\\":\\\\"Order\\\\",\\\\"type\\\\":\\\\"object\\\\"}"},{"role":"user","content":"# Mission\\\\n## input\\\\nZo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	\\230\\236\\200,O\\374\\256\\207\\350\\217g\\321\\346\\253\\031!	{"content":null,"calls":[{"id":"call_0_0","name":"price","arguments":"{\\\\"item\\\\": \\\\"laptops\\\\"}"}]}
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	?}\\324\\347\\254\\263+\\327\\275\\000\\376\\226Z\\237n\\364	{"item":"laptops"}
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	~?\\241\\024\\221\\177`\\227\\033\\262\\273\\014\\331\\217\\336W	120000
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	\\274!\\267\\021)\\3538\\275'\\023/!\\300\\2435\\311	{"content":"{\\\\"item\\\\": \\\\"laptops\\\\", \\\\"cents\\\\": 120000}","calls":[]}
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	\\020C\\323\\231\\224\\034\\316`\\355\\351\\247vl>:\\276	{"item":"laptops","cents":120000}
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	\\355P){\\367\\271K1\\230\\255\\235n\\367\\334Q\\011	{"partitions":{"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[],"policy":"1","compressed":false,"arguments":{"order":{"item":"laptops","cents":120000}},"error":null}
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	I\\333B\\351\\375\\227\\3167\\226Av}\\257\\036\\307\\376	{"model":"scripted","tools":[{"type":"function","function":{"name":"pay","description":"Pay.","parameters":{"additionalProperties":false,"properties":{"cents":{"type":"integer"}},"required":["cents"],"type":"object"}}}]}
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	\\336\\017\\305K\\036\\363\\247\\322KD<.\\210k\\3378	{"by":"operator"}
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	old-shop	D,\\020\\336\\375%(g\\250\\275\\262.\\255\\224f\\363	"laptops"
faef30e9-59b9-49eb-8a5f-408226f92c03	old-shop	\\201\\267\\035\\240/\\275\\3105\\214E\\200\\204\\271\\344\\253\\327	null
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	!\\261\\230\\206"\\010\\266ZPq\\346\\363\\343\\355K"	[{"role":"system","content":"Pay for the order."},{"role":"user","content":"# Mission\\\\n## input\\\\nZo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211\\\\n\\\\n## order (version 1, written by order at 2026-12-25 15:59 UTC, policy 1)\\\\n{\\\\"item\\\\":\\\\"laptops\\\\",\\\\"cents\\\\":120000}\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	\\327_\\311\\024\\201\\33681\\263t\\262\\321\\340N\\035\\362	{"content":null,"calls":[{"id":"call_0_0","name":"pay","arguments":"{\\\\"cents\\\\": 120000}"}]}
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	\\224v\\267\\231\\335\\311\\206E7Z\\210\\336\\032[r\\234	{"partitions":{"input":{"version":1,"seq":3,"value":"Zo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211"},"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[{"seq":9,"at":"2026-12-25T15:59:08.203984+00:00","hash":"7e3fa114917f60971bb2bb0cd98fde57","step":"order","tool":"price","arguments":{"item":"laptops"}}],"policy":"1","compressed":false,"arguments":{"cents":120000},"changes":[],"description":"Pay."}
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	\\303\\347%\\365\\327q`\\236\\354\\025~\\363\\353\\325\\304\\353	{"by":"cfo","reason":"Within budget.","happened":null}
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	Y\\227\\245\\2047\\003\\206~2\\\\4\\323\\357S\\215k	{"cents":120000}
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	\\367\\217\\025z%\\352A\\353\\236\\260\\273(\\371}\\3254	"paid 120000"
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	!\\216Y\\254\\311\\204x\\3371+\\272g-\\216\\003Z	{"content":"paid 120000","calls":[]}
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	\\377\\212j\\300\\2565\\200s\\313\\021|<\\177\\011\\376\\362	{"sha256":"4509c7a27da32e56eb62f4e8ec728021a00a839d01e064500a2db5be794e3c4a","base64":"cGFpZCAxMjAwMDA="}
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	@8\\027\\256s\\273\\262\\352\\325\\365j~\\033G\\033\\213	{"path":"receipt.txt","sha256":"4509c7a27da32e56eb62f4e8ec728021a00a839d01e064500a2db5be794e3c4a","size":11}
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	\\336\\371-\\026\\026\\314\\375\\241\\005\\275\\013\\012JGx\\253	{"result":"paid 120000"}
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	\\013Av\\014\\254\\340\\206d\\004\\344\\251pf\\177*9	[{"role":"system","content":"Pay for the order."},{"role":"user","content":"# Mission\\\\n## input\\\\nZo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211\\\\n\\\\n## order (version 1, written by order at 2026-12-25 15:59 UTC, policy 1)\\\\n{\\\\"item\\\\":\\\\"laptops\\\\",\\\\"cents\\\\":120000}\\\\n\\\\n# Completed steps\\\\n- DONE: pay({\\\\"cents\\\\":120000}) -> \\\\"paid 120000\\\\" (entry 23). The run was rolled back to before it, but it still stands.\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	\\014\\023\\015\\015\\346\\234\\323\\001\\277\\265\\357~\\316\\350\\342\\377	{"partitions":{"input":{"version":1,"seq":3,"value":"Zo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211"},"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[{"seq":9,"at":"2026-12-25T15:59:08.203984+00:00","hash":"7e3fa114917f60971bb2bb0cd98fde57","step":"order","tool":"price","arguments":{"item":"laptops"}}],"policy":"1","compressed":false,"arguments":{"cents":120000},"changes":[],"description":"Pay.","repeats":{"seq":23,"at":"2026-12-25T15:59:08.425730+00:00","step":"payment","tool":"pay","key":"993187da-6b7b-5a68-baf8-ea8c6bafae39","arguments":{"cents":120000},"status":"happened","result":"paid 120000","rolled_back":true,"undo":null,"undo_note":""},"why":"An earlier call of this tool was rolled back, but its effect still stands."}
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	old-shop	\\364\\322\\306k\\305b\\3104I`\\226<k\\036\\3107	{"plan":{"pipeline":"purchase","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"order","reads":{"input":"input"},"gives":"order"},{"kind":"check","name":"affordable","reads":{"order":"order"}},{"kind":"agent","name":"payment","reads":{"input":"input","order":"order"},"guards":["affordable"],"gives":"payment"},{"kind":"step","name":"receipt","reads":{"payment":"payment"},"guards":["affordable"],"gives":"receipt"}],"gives":"receipt"},"output":"payment","partitions":{"input":{"owner":"input"},"order":{"owner":"order"},"payment":{"owner":"payment"},"receipt":{"owner":"receipt"}}},"constraints":[{"id":"c-0e7318","text":"Never spend more than $5,000.","agent":null}]}
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	old-shop	\\022F~9\\320\\375\\003h'\\213;\\221\\203A\\233a	{"model":"scripted","tools":[{"type":"function","function":{"name":"price","description":"Look up a price, in cents.","parameters":{"additionalProperties":false,"properties":{"item":{"type":"string"}},"required":["item"],"type":"object"}}}]}
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	old-shop	\\361\\347\\301 \\240\\323/M\\364\\325\\314\\245\\262\\353\\325\\003	[{"role":"system","content":"Price the item.\\\\n\\\\nWhen you are done, reply with nothing but JSON that fits this schema:\\\\n{\\\\"properties\\\\":{\\\\"item\\\\":{\\\\"type\\\\":\\\\"string\\\\"},\\\\"cents\\\\":{\\\\"type\\\\":\\\\"integer\\\\"}},\\\\"required\\\\":[\\\\"item\\\\",\\\\"cents\\\\"],\\\\"title\\\\":\\\\"Order\\\\",\\\\"type\\\\":\\\\"object\\\\"}"},{"role":"user","content":"# Mission\\\\n## input\\\\nlaptops\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	old-shop	\\033\\345\\346&\\361Q\\260\\245\\367Nm\\213J\\007\\253[	{"content":null,"calls":[{"id":"call_0_0","name":"price","arguments":"{\\\\"item\\\\": \\\\"laptops\\\\"}"}]}
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	old-shop	\\235\\343\\356\\265\\235L\\020\\325T\\030\\231\\2158\\236*\\312	{"item":"laptops"}
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	old-shop	B\\230\\234\\261c\\011\\300t\\255:r\\203J\\234\\023\\331	120000
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	old-shop	\\357\\3111K&\\371R\\011\\377\\3056\\007\\211<\\352\\017	{"content":"{\\\\"item\\\\": \\\\"laptops\\\\", \\\\"cents\\\\": 120000}","calls":[]}
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	old-shop	\\246\\362*\\256\\204\\217o\\342\\261\\361\\327\\234\\375M\\023<	{"item":"laptops","cents":120000}
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	old-shop	D\\277\\2260[I\\365\\206\\200]\\016\\007C;\\341L	{"partitions":{"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[],"policy":"1","compressed":false,"arguments":{"order":{"item":"laptops","cents":120000}},"error":null}
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	old-shop	W\\036k\\334B\\271\\251\\334u\\320\\315\\354Kv\\023\\262	{"model":"scripted","tools":[{"type":"function","function":{"name":"pay","description":"Pay.","parameters":{"additionalProperties":false,"properties":{"cents":{"type":"integer"}},"required":["cents"],"type":"object"}}}]}
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	old-shop	\\214\\201#\\031\\307\\274\\220z\\212\\373J\\022\\211\\211;\\301	[{"role":"system","content":"Pay for the order."},{"role":"user","content":"# Mission\\\\n## input\\\\nlaptops\\\\n\\\\n## order (version 1, written by order at 2026-12-25 15:59 UTC, policy 1)\\\\n{\\\\"item\\\\":\\\\"laptops\\\\",\\\\"cents\\\\":120000}\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	old-shop	\\202\\233\\355mK\\234\\257\\332i\\010A\\244\\025\\034{\\011	{"content":null,"calls":[{"id":"call_0_0","name":"pay","arguments":"{\\\\"cents\\\\": 120000}"}]}
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	old-shop	C\\034c\\015\\355\\223\\201\\252\\212\\240vq:\\266h\\324	{"partitions":{"input":{"version":1,"seq":3,"value":"laptops"},"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[{"seq":9,"at":"2026-12-25T15:59:08.710354+00:00","hash":"42989cb16309c074ad3a72834a9c13d9","step":"order","tool":"price","arguments":{"item":"laptops"}}],"policy":"1","compressed":false,"arguments":{"cents":120000},"changes":[],"description":"Pay."}
faef30e9-59b9-49eb-8a5f-408226f92c03	old-shop	\\031\\260c\\227r\\275l\\215\\024\\346\\327\\352\\004-\\203\\315	{"plan":{"pipeline":"post","version":"1","root":{"kind":"sequence","children":[{"kind":"step","name":"letter","gives":"letter","effect":"once"}],"gives":"letter"},"output":"letter","partitions":{"input":{"owner":"input"},"letter":{"owner":"letter"}}},"constraints":[]}
faef30e9-59b9-49eb-8a5f-408226f92c03	old-shop	V3Y\\001\\347\\343\\210\\311wW\\020\\352\\211R\\337\\310	{}
faef30e9-59b9-49eb-8a5f-408226f92c03	old-shop	\\321\\351'"\\276\\272f\\200-\\275}\\312\\222\\344-\\301	"ConnectionError: The line went dead."
faef30e9-59b9-49eb-8a5f-408226f92c03	old-shop	\\014"\\300/\\003\\242s\\303\\002\\244r4\\271v\\231U	{"arguments":{},"key":"ba01cdb2-d6a7-5620-ba57-0b768403b5e6","why":"ConnectionError: The line went dead."}
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	old-shop	k\\263\\312\\006\\220\\251\\236\\373-\\023'\\023\\201\\234\\343\\026	{"kind":"message","text":"I drink green tea.","at":"2026-12-25T15:59:08+00:00"}
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	old-shop	\\205Z;\\332\\346\\317\\345Bn\\314\\200\\025I\\0250-	{"plan":{"pipeline":"assist","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"aide","reads":{"input":"input"},"gives":"aide"}],"gives":"aide"},"output":"aide","partitions":{"input":{"owner":"input"},"aide":{"owner":"aide"}}},"constraints":[]}
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	old-shop	 \\365eX\\313C\\024i\\364\\264\\202\\255\\331\\212V\\300	{"kind":"message","text":"I drink green tea.","name":"","value":null,"at":"2026-12-25T15:59:08Z"}
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	old-shop	G\\004u\\257\\212L\\200\\316\\264\\271\\260\\204\\035\\262\\323B	{"model":"scripted","tools":[{"type":"function","function":{"name":"remember","description":"Keep a fact or preference (semantic), or a way of working (procedural), for later tasks.\\\\n\\\\n`subject` says what it is about, such as \\\\"home city\\\\": one record is held on each. For something that\\\\nthe user has just told you, give their exact words as `text`. For an inference, list the ids of the\\\\nrecords that it rests on in `based_on`.","parameters":{"additionalProperties":false,"properties":{"subject":{"maxLength":100,"minLength":1,"pattern":"[^\\\\\\\\s_\\\\\\\\x00]","type":"string"},"text":{"maxLength":2000,"minLength":1,"pattern":"\\\\\\\\S","type":"string"},"tier":{"default":"semantic","enum":["semantic","procedural"],"type":"string"},"based_on":{"default":[],"items":{"type":"string"},"maxItems":50,"type":"array"},"until":{"anyOf":[{"format":"date-time","type":"string"},{"type":"null"}],"default":null},"replace_held":{"default":false,"type":"boolean"}},"required":["subject","text"],"type":"object"}}},{"type":"function","function":{"name":"search_memory","description":"Search your lasting memory: facts, preferences, instructions and past tasks.","parameters":{"additionalProperties":false,"properties":{"query":{"maxLength":2000,"minLength":1,"pattern":"\\\\\\\\S","type":"string"}},"required":["query"],"type":"object"}}},{"type":"function","function":{"name":"forget","description":"Take a record out of use, because it is wrong or the user asks you to.","parameters":{"additionalProperties":false,"properties":{"id":{"type":"string"}},"required":["id"],"type":"object"}}},{"type":"function","function":{"name":"remind","description":"Commit to something: you will be woken with `text` as your task, at a time or on the next such event.\\\\n\\\\nGive either `at` or `event`. A time with no offset is the user's local time.","parameters":{"additionalProperties":false,"properties":{"text":{"maxLength":2000,"minLength":1,"pattern":"\\\\\\\\S","type":"string"},"at":{"anyOf":[{"format":"date-time","type":"string"},{"type":"null"}],"default":null},"event":{"anyOf":[{"pattern":"^[A-Za-z0-9_.:-]{1,100}$","type":"string"},{"type":"null"}],"default":null}},"required":["text"],"type":"object"}}},{"type":"function","function":{"name":"cancel_reminder","description":"Drop one of your open commitments.","parameters":{"additionalProperties":false,"properties":{"id":{"type":"string"}},"required":["id"],"type":"object"}}}]}
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	old-shop	\\223\\036y\\0105b}\\030|\\355*8\\365\\346g\\371	[{"role":"system","content":"Carry out the mission."},{"role":"user","content":"# Mission\\\\n## input\\\\n{\\\\"kind\\\\":\\\\"message\\\\",\\\\"text\\\\":\\\\"I drink green tea.\\\\",\\\\"name\\\\":\\\\"\\\\",\\\\"value\\\\":null,\\\\"at\\\\":\\\\"2026-12-25T15:59:08Z\\\\"}"}]
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	old-shop	\\377\\247\\275P\\337\\323v\\322q\\007\\374\\356/6\\375\\217	{"content":null,"calls":[{"id":"call_0_0","name":"remember","arguments":"{\\\\"subject\\\\": \\\\"drink\\\\", \\\\"text\\\\": \\\\"The user drinks green tea.\\\\"}"},{"id":"call_0_1","name":"remind","arguments":"{\\\\"text\\\\": \\\\"Order more tea.\\\\", \\\\"event\\\\": \\\\"tea_is_low\\\\"}"}]}
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	old-shop	i?j\\257\\022\\243\\233r\\267\\017~\\2367\\247\\313T	"Remembered as m_575e58813bf721."
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	old-shop	\\226PDn\\240\\010\\303B\\336\\317\\224ir_\\265e	"You will be woken on the event tea_is_low (m_11f29f785423c8)."
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	old-shop	\\322\\346b\\211:\\027\\317\\206\\037\\372\\375\\214\\216\\221\\221\\254	{"content":"Noted.","calls":[]}
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	old-shop	Nu\\232\\224\\270\\247\\011\\202)\\306\\327\\214\\305W\\306\\303	"Noted."
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	old-shop	\\251K\\010_\\246#\\334\\300)+\\0028\\363\\252\\324Y	{"result":"Noted."}
\.

COPY perdure.pipelines (task_queue, name, description, deployed_at) FROM stdin;
released	aide-upkeep	{"name":"aide-upkeep","description":"","version":"1","policy":"1","plan":{"pipeline":"aide-upkeep","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"upkeep","reads":{"input":"input"},"gives":"upkeep"}],"gives":"upkeep"},"output":"upkeep","partitions":{"input":{"owner":"input"},"upkeep":{"owner":"upkeep"}}},"partitions":{"input":{"version":1,"schema":{"type":"string"}},"upkeep":{"version":1,"schema":{"$defs":{"Lesson":{"properties":{"tier":{"enum":["semantic","procedural"],"type":"string"},"subject":{"maxLength":100,"minLength":1,"type":"string"},"text":{"maxLength":1000,"minLength":1,"type":"string"}},"required":["tier","subject","text"],"title":"Lesson","type":"object"}},"properties":{"summary":{"maxLength":1800,"minLength":1,"type":"string"},"lessons":{"default":[],"items":{"$ref":"#/$defs/Lesson"},"maxItems":10,"type":"array"}},"required":["summary"],"title":"Digest","type":"object"}}}}	2026-12-25 15:59:06.600912+00
released	assist	{"name":"assist","description":"","version":"1","policy":"1","plan":{"pipeline":"assist","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"aide","reads":{"input":"input"},"gives":"aide"}],"gives":"aide"},"output":"aide","partitions":{"input":{"owner":"input"},"aide":{"owner":"aide"}}},"partitions":{"input":{"version":1,"schema":{"description":"What woke a resident: the input of its pipeline.","properties":{"kind":{"enum":["message","event","schedule","commitment"],"type":"string"},"text":{"default":"","type":"string"},"name":{"default":"","type":"string"},"value":{"default":null},"at":{"format":"date-time","type":"string"}},"required":["kind","at"],"title":"Wakeup","type":"object"}},"aide":{"version":1,"schema":{"type":"string"}}},"residents":["aide"]}	2026-12-25 15:59:06.600912+00
released	post	{"name":"post","description":"","version":"1","policy":"1","plan":{"pipeline":"post","version":"1","root":{"kind":"sequence","children":[{"kind":"step","name":"letter","gives":"letter","effect":"once"}],"gives":"letter"},"output":"letter","partitions":{"input":{"owner":"input"},"letter":{"owner":"letter"}}},"partitions":{"input":{"version":1,"schema":{}},"letter":{"version":1,"schema":{"type":"string"}}}}	2026-12-25 15:59:06.600912+00
released	purchase	{"name":"purchase","description":"","version":"1","policy":"1","plan":{"pipeline":"purchase","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"order","reads":{"input":"input"},"gives":"order"},{"kind":"check","name":"affordable","reads":{"order":"order"}},{"kind":"agent","name":"payment","reads":{"input":"input","order":"order"},"guards":["affordable"],"gives":"payment"},{"kind":"step","name":"receipt","reads":{"payment":"payment"},"guards":["affordable"],"gives":"receipt"}],"gives":"receipt"},"output":"payment","partitions":{"input":{"owner":"input"},"order":{"owner":"order"},"payment":{"owner":"payment"},"receipt":{"owner":"receipt"}}},"partitions":{"input":{"version":1,"schema":{"type":"string"}},"order":{"version":1,"schema":{"properties":{"item":{"type":"string"},"cents":{"type":"integer"}},"required":["item","cents"],"title":"Order","type":"object"}},"payment":{"version":1,"schema":{"type":"string"}},"receipt":{"version":1,"schema":{"description":"A file in /workspace.","properties":{"path":{"maxLength":1024,"minLength":1,"type":"string"}},"required":["path"],"title":"File","type":"object"}}}}	2026-12-25 15:59:06.600912+00
\.

COPY perdure.queued_runs (run, tenant, number, admitted_at) FROM stdin;
\.

COPY perdure.request_turns (run, "position", tenant, at) FROM stdin;
\.

COPY perdure.requests (id, tenant, number, run, seq, kind, status, expires_at) FROM stdin;
req_a55f94496e355131	old-shop	1	cc2c4058-f773-4dac-976a-04f739e1e394	19	approval	used	\N
req_585130d61a555c3b	old-shop	2	bc0d43e2-fa00-4122-8a2c-bfc363dee35d	19	approval	used	\N
req_5eb3bae8d0cc00dc	old-shop	3	bc0d43e2-fa00-4122-8a2c-bfc363dee35d	39	approval	open	\N
req_9ee02caa22b11928	old-shop	4	148a7fbf-5f1f-4d53-8226-5a36b17aa4da	19	approval	open	\N
req_f749ca251da1d4e5	old-shop	5	faef30e9-59b9-49eb-8a5f-408226f92c03	7	in_doubt	open	\N
\.

COPY perdure.resident_tasks (tenant, resident, number, id, kind, body, memory, run, finished, at) FROM stdin;
old-shop	34e9e103-bb37-46df-bb58-6bdec943250d	1	first	message	{"text":"I drink green tea."}	\N	7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	t	2026-12-25 15:59:08.976184+00
\.

COPY perdure.resident_triggers (tenant, resident, id, schedule, due_at, event) FROM stdin;
old-shop	34e9e103-bb37-46df-bb58-6bdec943250d	m_11f29f785423c8	\N	\N	tea_is_low
\.

COPY perdure.residents (uid, tenant, name, workflow_id, task_queue, tasks, machines, declared, upkeep_at, created_at) FROM stdin;
34e9e103-bb37-46df-bb58-6bdec943250d	old-shop	aide	tenant:old-shop:resident:aide	released	1	{}	a189b6fbfc8f396c	2026-12-25 16:09:09.150158+00	2026-12-25 15:59:08.974079+00
\.

COPY perdure.runs (uid, tenant, number, id, pipeline, task_queue, key, status, opened, cancelling, asleep, epoch, head, since, inherited, undone, turns, tokens, created_at, updated_at) FROM stdin;
cc2c4058-f773-4dac-976a-04f739e1e394	old-shop	1	completed	purchase	released	D\\224\\277\\367\\371\\313\\210\\005\\214\\352W.\\217\\233\\335\\2007\\312\\251\\203\\211\\262'P^!\\247\\370\\021\\016\\002\\321	completed	t	f	f	0	32	0	0	{}	4	828	2026-12-25 15:59:07.700753+00	2026-12-25 15:59:08.139498+00
148a7fbf-5f1f-4d53-8226-5a36b17aa4da	old-shop	3	waiting	purchase	released	@\\337K\\361\\230_\\031\\377\\373\\255v\\314\\015ZLQ6\\270\\240"\\264\\371\\345<%]\\350\\301\\2533\\203C	running	t	f	f	0	19	0	0	{}	3	605	2026-12-25 15:59:08.638413+00	2026-12-25 15:59:08.796245+00
7b3f43d0-4c5c-43ed-8ff9-b9331119a77b	old-shop	5	resident:aide:1	assist	released	@Z\\361\\246\\245\\254\\207\\037\\326\\216\\014mRq\\017Y\\217\\362\\007\\310\\352a\\220\\356a\\352&of4\\257i	completed	t	f	f	0	15	0	0	{}	2	1625	2026-12-25 15:59:08.988801+00	2026-12-25 15:59:09.135293+00
bc0d43e2-fa00-4122-8a2c-bfc363dee35d	old-shop	2	rolled_back	purchase	released	8\\020d\\247k\\367.\\325\\201\\277\\021\\0222(\\225\\022-\\024\\022\\277}\\017\\007!\\012\\020\\020\\220\\312OA\\370	running	t	f	f	1	39	33	0	{[15,29),[30,32)}	5	1037	2026-12-25 15:59:08.152668+00	2026-12-25 15:59:08.577928+00
faef30e9-59b9-49eb-8a5f-408226f92c03	old-shop	4	in_doubt	post	released	\\374\\223\\240\\271\\010>\\242\\227\\303\\266\\207\\207\\216\\360\\331\\372\\370D\\342\\324\\207\\213\\220\\264\\221\\010\\311\\261.u~\\000	running	t	f	f	0	7	0	0	{}	0	0	2026-12-25 15:59:08.858192+00	2026-12-25 15:59:08.889631+00
\.

COPY perdure.secrets (tenant, name, sealed, set_at) FROM stdin;
old-shop	BANK_KEY	\\0012d+X\\331\\034s\\341\\017\\3169\\000\\234\\253\\257J\\227@\\351\\202Sj\\001\\256\\261\\273\\323\\020\\007\\217\\350\\211\\036\\027BPuJK\\372\\033\\252\\0315'\\320\\300	2026-12-25 15:59:06.63751+00
\.

COPY perdure.tenant_limits (tenant, open_runs, active_runs, tokens_per_day, requests_per_minute, vms, allow_tools, deny_tools, own_model_key, day, tokens, requests_until) FROM stdin;
old-shop	50	\N	\N	\N	\N	\N	{}	f	\N	0	-infinity
\.

COPY perdure.tenant_salts (tenant, salt) FROM stdin;
old-shop	&\\326\\216\\311\\306\\256\\214\\356\\306XS\\357\\325\\235G\\274tEB\\321\\276I\\363\\\\\\304\\375\\000\\331q\\2171\\316
\.

COPY perdure.tenants (tenant, created_at, erased_at, revision) FROM stdin;
old-shop	2026-12-25 15:59:06.632643+00	\N	0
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
