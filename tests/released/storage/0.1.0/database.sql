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

    IF cardinality(p_hashes) > 0 THEN
        INSERT INTO payloads SELECT p_run, r.tenant, * FROM unnest(p_hashes, p_bodies) ON CONFLICT DO NOTHING;
    END IF;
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
    UPDATE runs SET head = o_head, updated_at = o_at, turns = r.turns, tokens = r.tokens WHERE uid = p_run;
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
tok_207a648f29309215	acme	j\\200*\\327\\001>\\270\\300\\333c\\346=\\246(Z\\250\\326\\010&\\317\\272\\341\\347{U@TX\\303\\236<V	cfo	{approver}	2026-12-25 13:51:32.034484+00	\N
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
runs	INSERT (tenant, id, pipeline, task_queue, key)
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
cd240074-2bf1-476b-afed-f0c02ca8863d	1	2026-12-25 13:51:28.480946+00	0	acme	created	!run	\N	\N	\N	{"pipeline": "purchase", "task_queue": "released"}	B\\016\\213l\\363\\247Ne\\357\\370T3\\367\\302F\\231
cd240074-2bf1-476b-afed-f0c02ca8863d	2	2026-12-25 13:51:28.611824+00	0	acme	started	!run	\N	\N	\N	{"chain": "01a2ad78-8ced-714e-994c-39b90595c806", "owners": {"input": "input", "order": "order", "payment": "payment", "receipt": "receipt"}, "policy": "1", "version": "1"}	b\\251\\\\R\\234\\363\\302\\201\\357\\254\\223\\022\\353\\027|9
cd240074-2bf1-476b-afed-f0c02ca8863d	3	2026-12-25 13:51:28.611824+00	0	acme	write	!input	input	\N	\N	{"prior": null, "reads": {}, "policy": "1", "version": 1, "partition": "input", "input_hash": "d21c2a072951a5d36ae4918f9548a188", "agent_version": "1"}	B\\016\\213l\\363\\247Ne\\357\\370T3\\367\\302F\\231
cd240074-2bf1-476b-afed-f0c02ca8863d	4	2026-12-25 13:51:28.6934+00	0	acme	rebuild	order:0	order	order	agent	{"rate": 3.0, "room": 286697, "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
cd240074-2bf1-476b-afed-f0c02ca8863d	5	2026-12-25 13:51:28.6934+00	0	acme	setup	order:0	order	order	\N	{}	r\\320\\214\\246\\026\\352\\304\\344\\224,\\031\\254Ow!3
cd240074-2bf1-476b-afed-f0c02ca8863d	6	2026-12-25 13:51:28.6934+00	0	acme	intent	order:0	order	order	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 223, "scheduled": 1798206688.638}	a;Y?q\\216SZ\\272\\036gq\\012+\\241j
cd240074-2bf1-476b-afed-f0c02ca8863d	7	2026-12-25 13:51:28.791518+00	0	acme	completion	order:0	order	order	\N	{"tokens": 208, "prompt_tokens": 167}	\\031,/\\270\\215\\335,0(yS\\002\\233d\\222\\343
cd240074-2bf1-476b-afed-f0c02ca8863d	8	2026-12-25 13:51:28.873892+00	0	acme	intent	order:0.0	order	order	\N	{"tool": "price", "effect": "read", "scheduled": 1798206688.854}	\\257\\3674T{\\004\\210\\026J\\317\\276\\240\\274\\013\\225?
cd240074-2bf1-476b-afed-f0c02ca8863d	9	2026-12-25 13:51:28.879194+00	0	acme	completion	order:0.0	order	order	read	{"tool": "price", "intent": 8, "attempt": 8, "outcome": "ok"}	^\\215\\250\\013\\006z\\224\\022\\015\\303\\2706\\301m\\006\\025
cd240074-2bf1-476b-afed-f0c02ca8863d	10	2026-12-25 13:51:28.957238+00	0	acme	intent	order:1	order	order	\N	{"add": [7, 9], "base": 0, "turn": 1, "upto": 0, "footprint": 238, "scheduled": 1798206688.934}	\N
cd240074-2bf1-476b-afed-f0c02ca8863d	11	2026-12-25 13:51:28.97289+00	0	acme	completion	order:1	order	order	\N	{"tokens": 244, "prompt_tokens": 225}	}\\354\\3169Z\\034L\\275;P\\277\\320\\312\\352/\\027
cd240074-2bf1-476b-afed-f0c02ca8863d	12	2026-12-25 13:51:28.988554+00	0	acme	write	order:1	order	order	done	{"prior": null, "reads": {"input": 3}, "policy": "1", "version": 1, "footprint": 238, "partition": "order", "input_hash": "91939c4a744c5b46a3679bb6310daf9c", "agent_version": "1"}	\\271[\\335\\024\\002i\\022\\362\\270\\351\\201\\0258\\311\\357y
cd240074-2bf1-476b-afed-f0c02ca8863d	13	2026-12-25 13:51:29.066618+00	0	acme	verdict	affordable	affordable	\N	verdict	{"passed": true, "policy": "1"}	\\230-\\025\\373\\343\\016b\\307\\003q\\306<y\\032\\227\\246
cd240074-2bf1-476b-afed-f0c02ca8863d	14	2026-12-25 13:51:29.069236+00	0	acme	done	affordable	affordable	\N	done	{}	\N
cd240074-2bf1-476b-afed-f0c02ca8863d	15	2026-12-25 13:51:29.125131+00	0	acme	rebuild	payment:0	payment	payment	agent	{"rate": 3.0, "room": 286829, "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
cd240074-2bf1-476b-afed-f0c02ca8863d	16	2026-12-25 13:51:29.125131+00	0	acme	setup	payment:0	payment	payment	\N	{}	\\346\\253\\235VRhMb\\2772\\345\\237\\307\\\\h*
cd240074-2bf1-476b-afed-f0c02ca8863d	17	2026-12-25 13:51:29.125131+00	0	acme	intent	payment:0	payment	payment	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 179, "scheduled": 1798206689.11}	\\214\\267\\242\\002\\242\\244\\354\\276\\231zj=\\3113\\303b
cd240074-2bf1-476b-afed-f0c02ca8863d	18	2026-12-25 13:51:29.135313+00	0	acme	completion	payment:0	payment	payment	\N	{"tokens": 173, "prompt_tokens": 134}	\\007\\376=Z\\367Y\\266\\334W\\000\\031\\025A\\312\\315\\177
cd240074-2bf1-476b-afed-f0c02ca8863d	19	2026-12-25 13:51:29.197357+00	0	acme	request	payment:0.0	payment	payment	\N	{"kind": "approval", "tool": "pay", "policy": "1", "request": "req_73589b6e589b6f6e"}	\\232\\372\\030\\212XW\\177j\\006\\213\\367\\226X\\263\\257\\234
cd240074-2bf1-476b-afed-f0c02ca8863d	20	2026-12-25 13:51:29.320995+00	0	acme	decision	payment:0.0	payment	payment	\N	{"signal": "c4cf9d8c66141c755fe1e7a9c27fef17", "status": "approved", "request": "req_73589b6e589b6f6e"}	\\341\\337-S\\200\\215\\215\\206R\\015^,W/\\316T
cd240074-2bf1-476b-afed-f0c02ca8863d	21	2026-12-25 13:51:29.370217+00	0	acme	observation	payment:0.0	payment	payment	read	{"tool": "price", "intent": 8, "outcome": "ok"}	^\\215\\250\\013\\006z\\224\\022\\015\\303\\2706\\301m\\006\\025
cd240074-2bf1-476b-afed-f0c02ca8863d	22	2026-12-25 13:51:29.370217+00	0	acme	used	payment:0.0	payment	payment	\N	{"request": "req_73589b6e589b6f6e"}	\N
cd240074-2bf1-476b-afed-f0c02ca8863d	23	2026-12-25 13:51:29.370217+00	0	acme	intent	payment:0.0	payment	payment	effect	{"key": "b8b52e81-e176-58a2-ae22-5cab300fcb10", "tool": "pay", "effect": "idempotent", "scheduled": 1798206689.338}	_\\333X\\311Y&\\226\\242*et\\222\\317\\021\\241_
cd240074-2bf1-476b-afed-f0c02ca8863d	24	2026-12-25 13:51:29.378194+00	0	acme	completion	payment:0.0	payment	payment	\N	{"tool": "pay", "intent": 23, "attempt": 23, "outcome": "ok"}	q\\240\\251\\204F\\256\\357\\250\\320\\313\\3603\\177\\002)[
cd240074-2bf1-476b-afed-f0c02ca8863d	25	2026-12-25 13:51:29.429035+00	0	acme	intent	payment:1	payment	payment	\N	{"add": [18, 24], "base": 0, "turn": 1, "upto": 0, "footprint": 205, "scheduled": 1798206689.411}	\N
cd240074-2bf1-476b-afed-f0c02ca8863d	26	2026-12-25 13:51:29.436386+00	0	acme	completion	payment:1	payment	payment	\N	{"tokens": 203, "prompt_tokens": 192}	\\235\\035M\\032\\001\\015\\325\\015R\\307W\\371=NA\\002
cd240074-2bf1-476b-afed-f0c02ca8863d	27	2026-12-25 13:51:29.443789+00	0	acme	write	payment:1	payment	payment	done	{"prior": null, "reads": {"input": 3, "order": 12}, "policy": "1", "version": 1, "footprint": 205, "partition": "payment", "input_hash": "71fa08e875517eaa4dd1e3742ec09485", "agent_version": "1"}	q\\240\\251\\204F\\256\\357\\250\\320\\313\\3603\\177\\002)[
cd240074-2bf1-476b-afed-f0c02ca8863d	28	2026-12-25 13:51:29.504145+00	0	acme	intent	receipt	receipt	\N	\N	{"key": "91c92378-288a-50e4-acf5-d81980672adf", "tool": "receipt", "effect": "pure", "scheduled": 1798206689.489}	\N
cd240074-2bf1-476b-afed-f0c02ca8863d	29	2026-12-25 13:51:29.510652+00	0	acme	file	!file:08c5ca8adb4e15caea677c650e2c60aa	\N	\N	file	{"bytes": 11}	\\210\\020\\363#Q%\\011wR\\014\\243ix\\351\\033L
cd240074-2bf1-476b-afed-f0c02ca8863d	30	2026-12-25 13:51:29.513918+00	0	acme	completion	receipt	receipt	\N	\N	{"tool": "receipt", "intent": 28, "attempt": 28, "outcome": "ok"}	\\246\\273\\016\\257\\365\\375\\011=\\305\\362\\364\\030s\\240\\355\\251
cd240074-2bf1-476b-afed-f0c02ca8863d	31	2026-12-25 13:51:29.513918+00	0	acme	write	receipt	receipt	\N	done	{"prior": null, "reads": {"payment": 27}, "policy": "1", "version": 1, "partition": "receipt", "input_hash": "3bc6236d3cb66798d387cf34e0809d68", "agent_version": "1"}	\\246\\273\\016\\257\\365\\375\\011=\\305\\362\\364\\030s\\240\\355\\251
cd240074-2bf1-476b-afed-f0c02ca8863d	32	2026-12-25 13:51:29.546701+00	0	acme	ended	!run	\N	\N	\N	{"status": "completed"}	\\3222\\363^\\3245\\2517\\005\\214^\\253\\276\\030\\257\\277
2933b68b-2e32-4cd5-8285-6c69534da256	1	2026-12-25 13:51:29.588644+00	0	acme	created	!run	\N	\N	\N	{"pipeline": "purchase", "task_queue": "released"}	>\\376C\\216rPG\\264\\360#r\\371\\230\\034\\365^
2933b68b-2e32-4cd5-8285-6c69534da256	2	2026-12-25 13:51:29.635136+00	0	acme	started	!run	\N	\N	\N	{"chain": "01a2ad78-913f-7850-9583-0c164de9e74d", "owners": {"input": "input", "order": "order", "payment": "payment", "receipt": "receipt"}, "policy": "1", "version": "1"}	\\235\\\\OZF\\227\\374]E\\234C\\241\\335\\272\\265\\377
2933b68b-2e32-4cd5-8285-6c69534da256	3	2026-12-25 13:51:29.635136+00	0	acme	write	!input	input	\N	\N	{"prior": null, "reads": {}, "policy": "1", "version": 1, "partition": "input", "input_hash": "6186e0fda51b246c8d141c5ca824a951", "agent_version": "1"}	>\\376C\\216rPG\\264\\360#r\\371\\230\\034\\365^
2933b68b-2e32-4cd5-8285-6c69534da256	33	2026-12-25 13:51:30.357918+00	0	acme	rollback	!run	\N	\N	notice	{"to": 14, "undo": false, "undone": "{[15,29),[30,32)}"}	O\\355z\\267Z&\\312\\220Uc\\323\\342\\017~\\230\\317
2933b68b-2e32-4cd5-8285-6c69534da256	4	2026-12-25 13:51:29.666676+00	0	acme	rebuild	order:0	order	order	agent	{"rate": 3.0, "room": 286697, "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
2933b68b-2e32-4cd5-8285-6c69534da256	5	2026-12-25 13:51:29.666676+00	0	acme	setup	order:0	order	order	\N	{}	\\277s\\001\\353\\220E>\\201\\3752\\\\l\\271rI\\314
2933b68b-2e32-4cd5-8285-6c69534da256	6	2026-12-25 13:51:29.666676+00	0	acme	intent	order:0	order	order	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 223, "scheduled": 1798206689.647}	c\\207\\315Z\\001xE\\242\\2477\\017\\271\\353\\351\\036f
2933b68b-2e32-4cd5-8285-6c69534da256	7	2026-12-25 13:51:29.676469+00	0	acme	completion	order:0	order	order	\N	{"tokens": 208, "prompt_tokens": 167}	\\343\\027\\373M\\366\\346/[\\342EfE\\006\\330\\275\\361
2933b68b-2e32-4cd5-8285-6c69534da256	8	2026-12-25 13:51:29.724825+00	0	acme	intent	order:0.0	order	order	\N	{"tool": "price", "effect": "read", "scheduled": 1798206689.712}	\\011\\212\\006\\271\\031\\002\\3221\\300\\365\\347\\360w\\0243\\341
2933b68b-2e32-4cd5-8285-6c69534da256	9	2026-12-25 13:51:29.728634+00	0	acme	completion	order:0.0	order	order	read	{"tool": "price", "intent": 8, "attempt": 8, "outcome": "ok"}	\\006\\256VH\\252\\210IH:\\262\\337\\324\\270\\246U\\246
2933b68b-2e32-4cd5-8285-6c69534da256	10	2026-12-25 13:51:29.773127+00	0	acme	intent	order:1	order	order	\N	{"add": [7, 9], "base": 0, "turn": 1, "upto": 0, "footprint": 238, "scheduled": 1798206689.759}	\N
2933b68b-2e32-4cd5-8285-6c69534da256	11	2026-12-25 13:51:29.783087+00	0	acme	completion	order:1	order	order	\N	{"tokens": 244, "prompt_tokens": 225}	\\370z\\214\\365\\240\\320pc\\032|\\203}]\\007\\0268
2933b68b-2e32-4cd5-8285-6c69534da256	12	2026-12-25 13:51:29.790583+00	0	acme	write	order:1	order	order	done	{"prior": null, "reads": {"input": 3}, "policy": "1", "version": 1, "footprint": 238, "partition": "order", "input_hash": "5f611580df0dbcb335756438a4c92d09", "agent_version": "1"}	c\\376\\254>\\357\\377,\\016/|\\337\\337k\\035X3
2933b68b-2e32-4cd5-8285-6c69534da256	13	2026-12-25 13:51:29.837706+00	0	acme	verdict	affordable	affordable	\N	verdict	{"passed": true, "policy": "1"}	RF\\213\\376\\323\\317\\324O\\347\\0267\\022#\\201'F
2933b68b-2e32-4cd5-8285-6c69534da256	14	2026-12-25 13:51:29.83894+00	0	acme	done	affordable	affordable	\N	done	{}	\N
2933b68b-2e32-4cd5-8285-6c69534da256	15	2026-12-25 13:51:29.888003+00	0	acme	rebuild	payment:0	payment	payment	agent	{"rate": 3.0, "room": 286829, "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
2933b68b-2e32-4cd5-8285-6c69534da256	16	2026-12-25 13:51:29.888003+00	0	acme	setup	payment:0	payment	payment	\N	{}	{L\\022\\276m,\\013\\360y\\301\\262\\260\\266\\212\\211L
2933b68b-2e32-4cd5-8285-6c69534da256	17	2026-12-25 13:51:29.888003+00	0	acme	intent	payment:0	payment	payment	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 179, "scheduled": 1798206689.872}	\\245Y\\343\\206\\375\\261!\\037\\010~\\231\\372g\\357\\012\\006
2933b68b-2e32-4cd5-8285-6c69534da256	18	2026-12-25 13:51:29.898904+00	0	acme	completion	payment:0	payment	payment	\N	{"tokens": 173, "prompt_tokens": 134}	\\245\\225f\\021\\303\\230Of\\247B\\257\\204\\303`#,
2933b68b-2e32-4cd5-8285-6c69534da256	19	2026-12-25 13:51:29.956565+00	0	acme	request	payment:0.0	payment	payment	\N	{"kind": "approval", "tool": "pay", "policy": "1", "request": "req_64183476b10d803f"}	\\257X\\332z\\362m\\305\\211+j\\340\\230\\222\\363p{
2933b68b-2e32-4cd5-8285-6c69534da256	20	2026-12-25 13:51:30.038784+00	0	acme	decision	payment:0.0	payment	payment	\N	{"signal": "b369c7652afd7eabdc6f60c42bf2bff1", "status": "approved", "request": "req_64183476b10d803f"}	\\316\\352M\\370\\230\\020\\005t\\262\\221\\036\\301l\\272I\\203
2933b68b-2e32-4cd5-8285-6c69534da256	21	2026-12-25 13:51:30.07813+00	0	acme	observation	payment:0.0	payment	payment	read	{"tool": "price", "intent": 8, "outcome": "ok"}	\\006\\256VH\\252\\210IH:\\262\\337\\324\\270\\246U\\246
2933b68b-2e32-4cd5-8285-6c69534da256	22	2026-12-25 13:51:30.07813+00	0	acme	used	payment:0.0	payment	payment	\N	{"request": "req_64183476b10d803f"}	\N
2933b68b-2e32-4cd5-8285-6c69534da256	23	2026-12-25 13:51:30.07813+00	0	acme	intent	payment:0.0	payment	payment	effect	{"key": "d79cfe9f-ea6d-577b-894b-b63b1d8c3f42", "tool": "pay", "effect": "idempotent", "scheduled": 1798206690.048}	\\243b\\000M\\305J\\020c\\220\\022\\261\\371"92\\032
2933b68b-2e32-4cd5-8285-6c69534da256	24	2026-12-25 13:51:30.082086+00	0	acme	completion	payment:0.0	payment	payment	\N	{"tool": "pay", "intent": 23, "attempt": 23, "outcome": "ok"}	YHe\\216\\34331\\003@\\321\\327\\323\\031\\274\\211\\204
2933b68b-2e32-4cd5-8285-6c69534da256	25	2026-12-25 13:51:30.140025+00	0	acme	intent	payment:1	payment	payment	\N	{"add": [18, 24], "base": 0, "turn": 1, "upto": 0, "footprint": 205, "scheduled": 1798206690.109}	\N
2933b68b-2e32-4cd5-8285-6c69534da256	26	2026-12-25 13:51:30.175513+00	0	acme	completion	payment:1	payment	payment	\N	{"tokens": 203, "prompt_tokens": 192}	aN\\205%\\2544@@\\270\\236\\304A\\360-\\262\\202
2933b68b-2e32-4cd5-8285-6c69534da256	27	2026-12-25 13:51:30.189842+00	0	acme	write	payment:1	payment	payment	done	{"prior": null, "reads": {"input": 3, "order": 12}, "policy": "1", "version": 1, "footprint": 205, "partition": "payment", "input_hash": "f190d64091af7238536a1f1a117a3bd5", "agent_version": "1"}	YHe\\216\\34331\\003@\\321\\327\\323\\031\\274\\211\\204
2933b68b-2e32-4cd5-8285-6c69534da256	28	2026-12-25 13:51:30.259515+00	0	acme	intent	receipt	receipt	\N	\N	{"key": "8d617f69-5035-5c76-b528-2fd56a15a913", "tool": "receipt", "effect": "pure", "scheduled": 1798206690.239}	\N
2933b68b-2e32-4cd5-8285-6c69534da256	29	2026-12-25 13:51:30.265158+00	0	acme	file	!file:4124909bd56414f3c3ff5898a42eb337	\N	\N	file	{"bytes": 11}	\\262u\\367\\365\\203\\357N\\223\\002/AWd\\201#%
2933b68b-2e32-4cd5-8285-6c69534da256	30	2026-12-25 13:51:30.27014+00	0	acme	completion	receipt	receipt	\N	\N	{"tool": "receipt", "intent": 28, "attempt": 28, "outcome": "ok"}	y\\246\\305:\\025\\206(K\\223\\353b!\\310\\263T%
2933b68b-2e32-4cd5-8285-6c69534da256	31	2026-12-25 13:51:30.27014+00	0	acme	write	receipt	receipt	\N	done	{"prior": null, "reads": {"payment": 27}, "policy": "1", "version": 1, "partition": "receipt", "input_hash": "164cbb749538803bffd147a60f0dee67", "agent_version": "1"}	y\\246\\305:\\025\\206(K\\223\\353b!\\310\\263T%
2933b68b-2e32-4cd5-8285-6c69534da256	32	2026-12-25 13:51:30.301874+00	0	acme	ended	!run	\N	\N	\N	{"status": "completed"}	\\321"\\312\\365b\\374/\\340,\\255\\010V\\312<[\\221
2933b68b-2e32-4cd5-8285-6c69534da256	34	2026-12-25 13:51:30.419249+00	1	acme	attached	!run	\N	\N	\N	{"chain": "984a7c8c-854f-42c8-b991-2b4ddb16e4d8"}	\N
2933b68b-2e32-4cd5-8285-6c69534da256	35	2026-12-25 13:51:30.470707+00	1	acme	rebuild	payment:0	payment	payment	agent	{"rate": 3.0, "room": 286776, "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
2933b68b-2e32-4cd5-8285-6c69534da256	36	2026-12-25 13:51:30.470707+00	1	acme	setup	payment:0	payment	payment	\N	{}	{L\\022\\276m,\\013\\360y\\301\\262\\260\\266\\212\\211L
2933b68b-2e32-4cd5-8285-6c69534da256	37	2026-12-25 13:51:30.470707+00	1	acme	intent	payment:0	payment	payment	\N	{"base": 0, "turn": 0, "upto": 33, "footprint": 227, "scheduled": 1798206690.435}	\\361\\030\\221\\257\\350\\257\\315\\274\\306\\357\\030\\231q\\252\\303\\221
2933b68b-2e32-4cd5-8285-6c69534da256	38	2026-12-25 13:51:30.478097+00	1	acme	completion	payment:0	payment	payment	\N	{"tokens": 209, "prompt_tokens": 170}	\\245\\225f\\021\\303\\230Of\\247B\\257\\204\\303`#,
2933b68b-2e32-4cd5-8285-6c69534da256	39	2026-12-25 13:51:30.5367+00	1	acme	request	payment:0.0	payment	payment	\N	{"kind": "approval", "tool": "pay", "policy": "1", "repeats": 23, "request": "req_7ff45bf1954661bc"}	\\240\\316\\370\\350\\014c\\252\\263\\001\\200\\260\\226\\307\\330\\363 
5267134e-153a-40c9-bacf-bf5d8fc58784	2	2026-12-25 13:51:30.690338+00	0	acme	started	!run	\N	\N	\N	{"chain": "01a2ad78-9555-726e-a28c-b0769a48edff", "owners": {"input": "input", "order": "order", "payment": "payment", "receipt": "receipt"}, "policy": "1", "version": "1"}	\\257C\\241\\364\\3545.\\332\\267\\361R\\005s@\\267c
5267134e-153a-40c9-bacf-bf5d8fc58784	1	2026-12-25 13:51:30.639873+00	0	acme	created	!run	\N	\N	\N	{"pipeline": "purchase", "task_queue": "released"}	\\015\\305\\2671w6\\260\\217\\366\\014t4\\321D]\\302
37e5719d-aa94-4761-8e9d-48571f065159	1	2026-12-25 13:51:31.141807+00	0	acme	created	!run	\N	\N	\N	{"pipeline": "post", "task_queue": "released"}	v\\241\\342\\305\\376\\012\\316\\301\\247MYZ\\313\\335\\011\\367
5267134e-153a-40c9-bacf-bf5d8fc58784	3	2026-12-25 13:51:30.690338+00	0	acme	write	!input	input	\N	\N	{"prior": null, "reads": {}, "policy": "1", "version": 1, "partition": "input", "input_hash": "cc88255a8ceb2f41e9abd1f636dbc9cd", "agent_version": "1"}	\\015\\305\\2671w6\\260\\217\\366\\014t4\\321D]\\302
5267134e-153a-40c9-bacf-bf5d8fc58784	4	2026-12-25 13:51:30.731652+00	0	acme	rebuild	order:0	order	order	agent	{"rate": 3.0, "room": 286723, "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
5267134e-153a-40c9-bacf-bf5d8fc58784	5	2026-12-25 13:51:30.731652+00	0	acme	setup	order:0	order	order	\N	{}	I-Udi\\375)\\370\\250\\216\\331\\312\\236\\302H\\361
5267134e-153a-40c9-bacf-bf5d8fc58784	6	2026-12-25 13:51:30.731652+00	0	acme	intent	order:0	order	order	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 214, "scheduled": 1798206690.706}	\\227\\230t\\2723v\\236\\274\\212\\376\\320\\033\\2220K[
5267134e-153a-40c9-bacf-bf5d8fc58784	7	2026-12-25 13:51:30.743629+00	0	acme	completion	order:0	order	order	\N	{"tokens": 201, "prompt_tokens": 160}	\\374\\353\\324\\313\\274\\276\\022\\231\\224\\202\\006pg\\370E\\004
5267134e-153a-40c9-bacf-bf5d8fc58784	8	2026-12-25 13:51:30.809486+00	0	acme	intent	order:0.0	order	order	\N	{"tool": "price", "effect": "read", "scheduled": 1798206690.796}	loPb\\200\\352\\213v\\376ZPQ\\334;L\\362
5267134e-153a-40c9-bacf-bf5d8fc58784	9	2026-12-25 13:51:30.818285+00	0	acme	completion	order:0.0	order	order	read	{"tool": "price", "intent": 8, "attempt": 8, "outcome": "ok"}	\\226\\230\\266\\177\\230\\213\\3657F\\362\\257.\\022m\\356\\250
5267134e-153a-40c9-bacf-bf5d8fc58784	10	2026-12-25 13:51:30.865723+00	0	acme	intent	order:1	order	order	\N	{"add": [7, 9], "base": 0, "turn": 1, "upto": 0, "footprint": 231, "scheduled": 1798206690.855}	\N
5267134e-153a-40c9-bacf-bf5d8fc58784	11	2026-12-25 13:51:30.872965+00	0	acme	completion	order:1	order	order	\N	{"tokens": 238, "prompt_tokens": 219}	}\\326=\\200\\002\\004\\364\\007\\3115\\262\\204X\\221\\354w
5267134e-153a-40c9-bacf-bf5d8fc58784	12	2026-12-25 13:51:30.876787+00	0	acme	write	order:1	order	order	done	{"prior": null, "reads": {"input": 3}, "policy": "1", "version": 1, "footprint": 231, "partition": "order", "input_hash": "05342ee7f1e8ebb79615e333fe4be0d3", "agent_version": "1"}	\\367\\177\\\\*\\2630\\261\\357\\204-\\320\\367\\242\\337+\\237
5267134e-153a-40c9-bacf-bf5d8fc58784	13	2026-12-25 13:51:30.922989+00	0	acme	verdict	affordable	affordable	\N	verdict	{"passed": true, "policy": "1"}	\\274HkN<\\224\\203\\0376\\034\\012>\\233\\341\\012@
5267134e-153a-40c9-bacf-bf5d8fc58784	14	2026-12-25 13:51:30.926928+00	0	acme	done	affordable	affordable	\N	done	{}	\N
5267134e-153a-40c9-bacf-bf5d8fc58784	15	2026-12-25 13:51:30.970136+00	0	acme	rebuild	payment:0	payment	payment	agent	{"rate": 3.0, "room": 286855, "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
5267134e-153a-40c9-bacf-bf5d8fc58784	16	2026-12-25 13:51:30.970136+00	0	acme	setup	payment:0	payment	payment	\N	{}	\\335\\031\\241\\026\\277\\006\\220\\353\\212\\232\\233\\032\\341\\374hY
5267134e-153a-40c9-bacf-bf5d8fc58784	17	2026-12-25 13:51:30.970136+00	0	acme	intent	payment:0	payment	payment	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 170, "scheduled": 1798206690.956}	Y\\007\\200\\303\\225H\\250X\\037\\265i\\026\\257S\\247\\211
5267134e-153a-40c9-bacf-bf5d8fc58784	18	2026-12-25 13:51:30.981527+00	0	acme	completion	payment:0	payment	payment	\N	{"tokens": 166, "prompt_tokens": 127}	E\\3031\\344-\\371\\212\\216Ls\\370\\321\\311\\017&\\230
5267134e-153a-40c9-bacf-bf5d8fc58784	19	2026-12-25 13:51:31.046386+00	0	acme	request	payment:0.0	payment	payment	\N	{"kind": "approval", "tool": "pay", "policy": "1", "request": "req_c44251b94ac65292"}	\\330\\212\\2651\\006\\314\\016\\245\\351\\277X\\306P\\032\\330:
37e5719d-aa94-4761-8e9d-48571f065159	2	2026-12-25 13:51:31.211896+00	0	acme	started	!run	\N	\N	\N	{"chain": "01a2ad78-974f-7bc0-bca8-d4032dc81278", "owners": {"input": "input", "letter": "letter"}, "policy": "1", "version": "1"}	\\356\\021\\260\\177\\264\\021bE\\334\\232\\204\\204\\323\\221$\\230
37e5719d-aa94-4761-8e9d-48571f065159	3	2026-12-25 13:51:31.211896+00	0	acme	write	!input	input	\N	\N	{"prior": null, "reads": {}, "policy": "1", "version": 1, "partition": "input", "input_hash": "be57cb23377c67adf9b4be529be3f23f", "agent_version": "1"}	v\\241\\342\\305\\376\\012\\316\\301\\247MYZ\\313\\335\\011\\367
37e5719d-aa94-4761-8e9d-48571f065159	4	2026-12-25 13:51:31.252075+00	0	acme	intent	letter	letter	\N	effect	{"key": "3ed64862-e838-5ca7-be7d-638a287d59de", "tool": "letter", "effect": "once", "scheduled": 1798206691.229}	\\2374\\272\\0343D\\036\\365\\220{;\\301\\253\\370\\217p
37e5719d-aa94-4761-8e9d-48571f065159	5	2026-12-25 13:51:31.259031+00	0	acme	error	letter	letter	\N	\N	{"tool": "letter", "intent": 4, "attempt": 4, "outcome": "error"}	\\252w\\376\\020]\\2179\\262\\220E\\352\\335\\224\\010i7
37e5719d-aa94-4761-8e9d-48571f065159	6	2026-12-25 13:51:31.265287+00	0	acme	doubt	letter	letter	\N	\N	{"intent": 4}	\\252w\\376\\020]\\2179\\262\\220E\\352\\335\\224\\010i7
37e5719d-aa94-4761-8e9d-48571f065159	7	2026-12-25 13:51:31.267635+00	0	acme	request	letter	letter	\N	\N	{"kind": "in_doubt", "tool": "letter", "intent": 4, "request": "req_46db7dfffcf4950c"}	\\260TW\\315ctU\\343\\215\\214\\342\\246\\271\\354\\010\\201
1b41411a-27ca-4562-b2dc-a99631030ee8	1	2026-12-25 13:51:31.40189+00	0	acme	created	!run	\N	\N	\N	{"pipeline": "assist", "task_queue": "released"}	\\030E.\\314\\032w\\357\\373$\\326\\314\\232?\\210o*
1b41411a-27ca-4562-b2dc-a99631030ee8	2	2026-12-25 13:51:31.519946+00	0	acme	started	!run	\N	\N	\N	{"chain": "01a2ad78-986f-7152-80f5-defa5153fd2a", "owners": {"aide": "aide", "input": "input"}, "policy": "1", "version": "1"}	L\\314I\\034\\005\\003)\\300=h\\207\\260\\036\\226\\345g
1b41411a-27ca-4562-b2dc-a99631030ee8	3	2026-12-25 13:51:31.519946+00	0	acme	write	!input	input	\N	\N	{"prior": null, "reads": {}, "policy": "1", "version": 1, "partition": "input", "input_hash": "89ae52cbb5c8800f4fded672c878e85a", "agent_version": "1"}	]\\203\\366T\\304\\305!V:\\234\\301\\341\\032G\\012\\256
1b41411a-27ca-4562-b2dc-a99631030ee8	4	2026-12-25 13:51:31.606352+00	0	acme	rebuild	aide:0	aide	aide	agent	{"rate": 3.0, "room": 284721, "reason": "start", "window": 128000, "ceiling": 96000, "declared": 128000, "left_out": 0, "visible_from": null}	\N
1b41411a-27ca-4562-b2dc-a99631030ee8	5	2026-12-25 13:51:31.606352+00	0	acme	setup	aide:0	aide	aide	\N	{}	\\362\\377!\\033\\336\\261\\252F\\212~i\\221^?9]
1b41411a-27ca-4562-b2dc-a99631030ee8	6	2026-12-25 13:51:31.606352+00	0	acme	intent	aide:0	aide	aide	\N	{"base": 0, "turn": 0, "upto": 0, "footprint": 871, "scheduled": 1798206691.529}	\\034\\004\\025\\326\\027\\363\\226\\320\\177\\233b\\212f\\204\\003\\275
1b41411a-27ca-4562-b2dc-a99631030ee8	7	2026-12-25 13:51:31.621883+00	0	acme	completion	aide:0	aide	aide	\N	{"tokens": 780, "prompt_tokens": 691}	\\015\\237R\\355\\177K\\0168\\254\\346\\354>\\235we\\313
1b41411a-27ca-4562-b2dc-a99631030ee8	8	2026-12-25 13:51:31.736231+00	0	acme	remembered	aide:0.1	aide	aide	\N	{"memory": "m_53c4305df0913d", "verdict": "written"}	\N
1b41411a-27ca-4562-b2dc-a99631030ee8	9	2026-12-25 13:51:31.736231+00	0	acme	completion	aide:0.1	aide	aide	\N	{"tool": "remind", "outcome": "ok"}	\\027\\007T\\016\\204\\016\\364\\305\\0021\\267\\316s\\207,\\356
1b41411a-27ca-4562-b2dc-a99631030ee8	10	2026-12-25 13:51:31.780388+00	0	acme	remembered	aide:0.0	aide	aide	\N	{"memory": "m_945f63a4c23011", "verdict": "written", "authority": "agent"}	\N
1b41411a-27ca-4562-b2dc-a99631030ee8	11	2026-12-25 13:51:31.780388+00	0	acme	completion	aide:0.0	aide	aide	\N	{"tool": "remember", "outcome": "ok"}	n{\\337_\\373\\200\\374\\344\\271ax\\270u\\215Z^
1b41411a-27ca-4562-b2dc-a99631030ee8	12	2026-12-25 13:51:31.821901+00	0	acme	intent	aide:1	aide	aide	\N	{"add": [7, 11, 9], "base": 0, "turn": 1, "upto": 0, "footprint": 870, "scheduled": 1798206691.814}	\N
1b41411a-27ca-4562-b2dc-a99631030ee8	13	2026-12-25 13:51:31.828071+00	0	acme	completion	aide:1	aide	aide	\N	{"tokens": 845, "prompt_tokens": 835}	\\005\\207\\333\\033]4R\\243\\007`Q\\3244U\\210\\374
1b41411a-27ca-4562-b2dc-a99631030ee8	14	2026-12-25 13:51:31.835998+00	0	acme	write	aide:1	aide	aide	done	{"prior": null, "reads": {"input": 3}, "policy": "1", "version": 1, "footprint": 870, "partition": "aide", "input_hash": "469cbc573360c2a8ec93a314f1442c80", "agent_version": "1"}	\\225<\\015\\340\\000#\\361\\247Iu-#N2\\351/
1b41411a-27ca-4562-b2dc-a99631030ee8	15	2026-12-25 13:51:31.870891+00	0	acme	ended	!run	\N	\N	\N	{"status": "completed"}	6e\\264\\2048\\265\\326'\\364\\375\\325\\360\\225S/\\235
\.

COPY perdure.memories (id, tenant, number, scope, tier, authority, status, subject, body, terms, clues, run, author, watches, valid_from, valid_until, at, successor, embedded, spared) FROM stdin;
m_53c4305df0913d	acme	1	/aide	commitment	agent	active	on the event tea_is_low	"Order more tea."	{event,low,order,tea}	{tea,order}	1b41411a-27ca-4562-b2dc-a99631030ee8	aide	{}	2026-12-25 13:51:31.705713+00	\N	2026-12-25 13:51:31.705713+00	\N		f
m_945f63a4c23011	acme	2	/aide	semantic	agent	active	drink	"The user drinks green tea."	{drink,green,tea,user}	{drink,tea,user,green}	1b41411a-27ca-4562-b2dc-a99631030ee8	aide	{"code/released/assist/policy": "1"}	2026-12-25 13:51:31.747098+00	\N	2026-12-25 13:51:31.747098+00	\N		f
m_0441ae7d9e958a	acme	3	/aide	episodic	agent	active	\N	"Message: I drink green tea. | Answer: Noted."	{answer,drink,green,messag,note,tea}	{drink,tea,green}	1b41411a-27ca-4562-b2dc-a99631030ee8	aide	{}	2026-12-25 13:51:31.94121+00	\N	2026-12-25 13:51:31.94121+00	\N		f
\.

COPY perdure.memory_changes (tenant, memory, number, at, status, author, why) FROM stdin;
acme	m_53c4305df0913d	1	2026-12-25 13:51:31.705713+00	active	aide	written
acme	m_945f63a4c23011	2	2026-12-25 13:51:31.747098+00	active	aide	written
acme	m_0441ae7d9e958a	3	2026-12-25 13:51:31.94121+00	active	aide	written
\.

COPY perdure.memory_embeddings (tenant, memory, scope, model, dimensions, embedding) FROM stdin;
\.

COPY perdure.memory_sources (tenant, memory, source) FROM stdin;
acme	m_0441ae7d9e958a	m_53c4305df0913d
acme	m_0441ae7d9e958a	m_945f63a4c23011
\.

COPY perdure.memory_terms (tenant, scope, term, number) FROM stdin;
acme	/aide	event	1
acme	/aide	low	1
acme	/aide	order	1
acme	/aide	tea	1
acme	/aide	drink	2
acme	/aide	green	2
acme	/aide	tea	2
acme	/aide	user	2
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
1	2026-12-25 13:51:26.560432+00
2	2026-12-25 13:51:26.560432+00
3	2026-12-25 13:51:26.560432+00
4	2026-12-25 13:51:26.560432+00
5	2026-12-25 13:51:26.560432+00
\.

COPY perdure.oauth_values (tenant, key, sealed, expires_at) FROM stdin;
\.

COPY perdure.partition_versions (run, tenant, name, version, seq, base, writer, agent, agent_version, written_at, input_hash, prior_version, policy_version) FROM stdin;
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	input	1	3	input	input	\N	1	2026-12-25 13:51:28.611824+00	d21c2a072951a5d36ae4918f9548a188	\N	1
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	order	1	12	order	order	order	1	2026-12-25 13:51:28.988554+00	91939c4a744c5b46a3679bb6310daf9c	\N	1
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	payment	1	27	payment	payment	payment	1	2026-12-25 13:51:29.443789+00	71fa08e875517eaa4dd1e3742ec09485	\N	1
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	receipt	1	31	receipt	receipt	\N	1	2026-12-25 13:51:29.513918+00	3bc6236d3cb66798d387cf34e0809d68	\N	1
2933b68b-2e32-4cd5-8285-6c69534da256	acme	input	1	3	input	input	\N	1	2026-12-25 13:51:29.635136+00	6186e0fda51b246c8d141c5ca824a951	\N	1
2933b68b-2e32-4cd5-8285-6c69534da256	acme	order	1	12	order	order	order	1	2026-12-25 13:51:29.790583+00	5f611580df0dbcb335756438a4c92d09	\N	1
2933b68b-2e32-4cd5-8285-6c69534da256	acme	payment	1	27	payment	payment	payment	1	2026-12-25 13:51:30.189842+00	f190d64091af7238536a1f1a117a3bd5	\N	1
2933b68b-2e32-4cd5-8285-6c69534da256	acme	receipt	1	31	receipt	receipt	\N	1	2026-12-25 13:51:30.27014+00	164cbb749538803bffd147a60f0dee67	\N	1
5267134e-153a-40c9-bacf-bf5d8fc58784	acme	input	1	3	input	input	\N	1	2026-12-25 13:51:30.690338+00	cc88255a8ceb2f41e9abd1f636dbc9cd	\N	1
5267134e-153a-40c9-bacf-bf5d8fc58784	acme	order	1	12	order	order	order	1	2026-12-25 13:51:30.876787+00	05342ee7f1e8ebb79615e333fe4be0d3	\N	1
37e5719d-aa94-4761-8e9d-48571f065159	acme	input	1	3	input	input	\N	1	2026-12-25 13:51:31.211896+00	be57cb23377c67adf9b4be529be3f23f	\N	1
1b41411a-27ca-4562-b2dc-a99631030ee8	acme	input	1	3	input	input	\N	1	2026-12-25 13:51:31.519946+00	89ae52cbb5c8800f4fded672c878e85a	\N	1
1b41411a-27ca-4562-b2dc-a99631030ee8	acme	aide	1	14	aide	aide	aide	1	2026-12-25 13:51:31.835998+00	469cbc573360c2a8ec93a314f1442c80	\N	1
\.

COPY perdure.partitions (run, tenant, name, owner) FROM stdin;
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	input	input
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	order	order
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	payment	payment
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	receipt	receipt
2933b68b-2e32-4cd5-8285-6c69534da256	acme	input	input
2933b68b-2e32-4cd5-8285-6c69534da256	acme	order	order
2933b68b-2e32-4cd5-8285-6c69534da256	acme	payment	payment
2933b68b-2e32-4cd5-8285-6c69534da256	acme	receipt	receipt
5267134e-153a-40c9-bacf-bf5d8fc58784	acme	input	input
5267134e-153a-40c9-bacf-bf5d8fc58784	acme	order	order
5267134e-153a-40c9-bacf-bf5d8fc58784	acme	payment	payment
5267134e-153a-40c9-bacf-bf5d8fc58784	acme	receipt	receipt
37e5719d-aa94-4761-8e9d-48571f065159	acme	input	input
37e5719d-aa94-4761-8e9d-48571f065159	acme	letter	letter
1b41411a-27ca-4562-b2dc-a99631030ee8	acme	aide	aide
1b41411a-27ca-4562-b2dc-a99631030ee8	acme	input	input
\.

COPY perdure.payloads (run, tenant, hash, body) FROM stdin;
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	B\\016\\213l\\363\\247Ne\\357\\370T3\\367\\302F\\231	"Zo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211"
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	b\\251\\\\R\\234\\363\\302\\201\\357\\254\\223\\022\\353\\027|9	{"plan":{"pipeline":"purchase","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"order","reads":{"input":"input"},"gives":"order"},{"kind":"check","name":"affordable","reads":{"order":"order"}},{"kind":"agent","name":"payment","reads":{"input":"input","order":"order"},"guards":["affordable"],"gives":"payment"},{"kind":"step","name":"receipt","reads":{"payment":"payment"},"guards":["affordable"],"gives":"receipt"}],"gives":"receipt"},"output":"payment","partitions":{"input":{"owner":"input"},"order":{"owner":"order"},"payment":{"owner":"payment"},"receipt":{"owner":"receipt"}}},"constraints":[{"id":"c-0e7318","text":"Never spend more than $5,000.","agent":null}]}
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	r\\320\\214\\246\\026\\352\\304\\344\\224,\\031\\254Ow!3	{"model":"scripted","tools":[{"type":"function","function":{"name":"price","description":"Look up a price, in cents.","parameters":{"additionalProperties":false,"properties":{"item":{"type":"string"}},"required":["item"],"type":"object"}}}]}
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	a;Y?q\\216SZ\\272\\036gq\\012+\\241j	[{"role":"system","content":"Price the item.\\\\n\\\\nWhen you are done, reply with nothing but JSON that fits this schema:\\\\n{\\\\"properties\\\\":{\\\\"item\\\\":{\\\\"type\\\\":\\\\"string\\\\"},\\\\"cents\\\\":{\\\\"type\\\\":\\\\"integer\\\\"}},\\\\"required\\\\":[\\\\"item\\\\",\\\\"cents\\\\"],\\\\"title\\\\":\\\\"Order\\\\",\\\\"type\\\\":\\\\"object\\\\"}"},{"role":"user","content":"# Mission\\\\n## input\\\\nZo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	\\031,/\\270\\215\\335,0(yS\\002\\233d\\222\\343	{"content":null,"calls":[{"id":"call_0_0","name":"price","arguments":"{\\\\"item\\\\": \\\\"laptops\\\\"}"}]}
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	\\257\\3674T{\\004\\210\\026J\\317\\276\\240\\274\\013\\225?	{"item":"laptops"}
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	^\\215\\250\\013\\006z\\224\\022\\015\\303\\2706\\301m\\006\\025	120000
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	}\\354\\3169Z\\034L\\275;P\\277\\320\\312\\352/\\027	{"content":"{\\\\"item\\\\": \\\\"laptops\\\\", \\\\"cents\\\\": 120000}","calls":[]}
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	\\271[\\335\\024\\002i\\022\\362\\270\\351\\201\\0258\\311\\357y	{"item":"laptops","cents":120000}
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	\\230-\\025\\373\\343\\016b\\307\\003q\\306<y\\032\\227\\246	{"partitions":{"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[],"policy":"1","compressed":false,"arguments":{"order":{"item":"laptops","cents":120000}},"error":null}
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	\\346\\253\\235VRhMb\\2772\\345\\237\\307\\\\h*	{"model":"scripted","tools":[{"type":"function","function":{"name":"pay","description":"Pay.","parameters":{"additionalProperties":false,"properties":{"cents":{"type":"integer"}},"required":["cents"],"type":"object"}}}]}
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	\\214\\267\\242\\002\\242\\244\\354\\276\\231zj=\\3113\\303b	[{"role":"system","content":"Pay for the order."},{"role":"user","content":"# Mission\\\\n## input\\\\nZo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211\\\\n\\\\n## order (version 1, written by order at 2026-12-25 13:51 UTC, policy 1)\\\\n{\\\\"item\\\\":\\\\"laptops\\\\",\\\\"cents\\\\":120000}\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	\\007\\376=Z\\367Y\\266\\334W\\000\\031\\025A\\312\\315\\177	{"content":null,"calls":[{"id":"call_0_0","name":"pay","arguments":"{\\\\"cents\\\\": 120000}"}]}
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	\\232\\372\\030\\212XW\\177j\\006\\213\\367\\226X\\263\\257\\234	{"partitions":{"input":{"version":1,"seq":3,"value":"Zo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211"},"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[{"seq":9,"at":"2026-12-25T13:51:28.879194+00:00","hash":"5e8da80b067a94120dc3b836c16d0615","step":"order","tool":"price","arguments":{"item":"laptops"}}],"policy":"1","compressed":false,"arguments":{"cents":120000},"changes":[],"description":"Pay."}
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	\\341\\337-S\\200\\215\\215\\206R\\015^,W/\\316T	{"by":"cfo","reason":"Within budget.","happened":null}
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	_\\333X\\311Y&\\226\\242*et\\222\\317\\021\\241_	{"cents":120000}
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	q\\240\\251\\204F\\256\\357\\250\\320\\313\\3603\\177\\002)[	"paid 120000"
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	\\235\\035M\\032\\001\\015\\325\\015R\\307W\\371=NA\\002	{"content":"paid 120000","calls":[]}
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	\\210\\020\\363#Q%\\011wR\\014\\243ix\\351\\033L	{"sha256":"4509c7a27da32e56eb62f4e8ec728021a00a839d01e064500a2db5be794e3c4a","base64":"cGFpZCAxMjAwMDA="}
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	\\246\\273\\016\\257\\365\\375\\011=\\305\\362\\364\\030s\\240\\355\\251	{"path":"receipt.txt","sha256":"4509c7a27da32e56eb62f4e8ec728021a00a839d01e064500a2db5be794e3c4a","size":11}
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	\\3222\\363^\\3245\\2517\\005\\214^\\253\\276\\030\\257\\277	{"result":"paid 120000"}
2933b68b-2e32-4cd5-8285-6c69534da256	acme	>\\376C\\216rPG\\264\\360#r\\371\\230\\034\\365^	"Zo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211"
2933b68b-2e32-4cd5-8285-6c69534da256	acme	\\235\\\\OZF\\227\\374]E\\234C\\241\\335\\272\\265\\377	{"plan":{"pipeline":"purchase","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"order","reads":{"input":"input"},"gives":"order"},{"kind":"check","name":"affordable","reads":{"order":"order"}},{"kind":"agent","name":"payment","reads":{"input":"input","order":"order"},"guards":["affordable"],"gives":"payment"},{"kind":"step","name":"receipt","reads":{"payment":"payment"},"guards":["affordable"],"gives":"receipt"}],"gives":"receipt"},"output":"payment","partitions":{"input":{"owner":"input"},"order":{"owner":"order"},"payment":{"owner":"payment"},"receipt":{"owner":"receipt"}}},"constraints":[{"id":"c-0e7318","text":"Never spend more than $5,000.","agent":null}]}
2933b68b-2e32-4cd5-8285-6c69534da256	acme	\\277s\\001\\353\\220E>\\201\\3752\\\\l\\271rI\\314	{"model":"scripted","tools":[{"type":"function","function":{"name":"price","description":"Look up a price, in cents.","parameters":{"additionalProperties":false,"properties":{"item":{"type":"string"}},"required":["item"],"type":"object"}}}]}
2933b68b-2e32-4cd5-8285-6c69534da256	acme	c\\207\\315Z\\001xE\\242\\2477\\017\\271\\353\\351\\036f	[{"role":"system","content":"Price the item.\\\\n\\\\nWhen you are done, reply with nothing but JSON that fits this schema:\\\\n{\\\\"properties\\\\":{\\\\"item\\\\":{\\\\"type\\\\":\\\\"string\\\\"},\\\\"cents\\\\":{\\\\"type\\\\":\\\\"integer\\\\"}},\\\\"required\\\\":[\\\\"item\\\\",\\\\"cents\\\\"],\\\\"title\\\\":\\\\"Order\\\\",\\\\"type\\\\":\\\\"object\\\\"}"},{"role":"user","content":"# Mission\\\\n## input\\\\nZo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]
2933b68b-2e32-4cd5-8285-6c69534da256	acme	\\343\\027\\373M\\366\\346/[\\342EfE\\006\\330\\275\\361	{"content":null,"calls":[{"id":"call_0_0","name":"price","arguments":"{\\\\"item\\\\": \\\\"laptops\\\\"}"}]}
2933b68b-2e32-4cd5-8285-6c69534da256	acme	\\011\\212\\006\\271\\031\\002\\3221\\300\\365\\347\\360w\\0243\\341	{"item":"laptops"}
2933b68b-2e32-4cd5-8285-6c69534da256	acme	\\006\\256VH\\252\\210IH:\\262\\337\\324\\270\\246U\\246	120000
2933b68b-2e32-4cd5-8285-6c69534da256	acme	\\370z\\214\\365\\240\\320pc\\032|\\203}]\\007\\0268	{"content":"{\\\\"item\\\\": \\\\"laptops\\\\", \\\\"cents\\\\": 120000}","calls":[]}
2933b68b-2e32-4cd5-8285-6c69534da256	acme	c\\376\\254>\\357\\377,\\016/|\\337\\337k\\035X3	{"item":"laptops","cents":120000}
2933b68b-2e32-4cd5-8285-6c69534da256	acme	RF\\213\\376\\323\\317\\324O\\347\\0267\\022#\\201'F	{"partitions":{"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[],"policy":"1","compressed":false,"arguments":{"order":{"item":"laptops","cents":120000}},"error":null}
2933b68b-2e32-4cd5-8285-6c69534da256	acme	{L\\022\\276m,\\013\\360y\\301\\262\\260\\266\\212\\211L	{"model":"scripted","tools":[{"type":"function","function":{"name":"pay","description":"Pay.","parameters":{"additionalProperties":false,"properties":{"cents":{"type":"integer"}},"required":["cents"],"type":"object"}}}]}
2933b68b-2e32-4cd5-8285-6c69534da256	acme	\\245Y\\343\\206\\375\\261!\\037\\010~\\231\\372g\\357\\012\\006	[{"role":"system","content":"Pay for the order."},{"role":"user","content":"# Mission\\\\n## input\\\\nZo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211\\\\n\\\\n## order (version 1, written by order at 2026-12-25 13:51 UTC, policy 1)\\\\n{\\\\"item\\\\":\\\\"laptops\\\\",\\\\"cents\\\\":120000}\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]
2933b68b-2e32-4cd5-8285-6c69534da256	acme	O\\355z\\267Z&\\312\\220Uc\\323\\342\\017~\\230\\317	{"by":"operator"}
2933b68b-2e32-4cd5-8285-6c69534da256	acme	\\245\\225f\\021\\303\\230Of\\247B\\257\\204\\303`#,	{"content":null,"calls":[{"id":"call_0_0","name":"pay","arguments":"{\\\\"cents\\\\": 120000}"}]}
2933b68b-2e32-4cd5-8285-6c69534da256	acme	\\257X\\332z\\362m\\305\\211+j\\340\\230\\222\\363p{	{"partitions":{"input":{"version":1,"seq":3,"value":"Zo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211"},"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[{"seq":9,"at":"2026-12-25T13:51:29.728634+00:00","hash":"06ae5648aa8849483ab2dfd4b8a655a6","step":"order","tool":"price","arguments":{"item":"laptops"}}],"policy":"1","compressed":false,"arguments":{"cents":120000},"changes":[],"description":"Pay."}
2933b68b-2e32-4cd5-8285-6c69534da256	acme	\\316\\352M\\370\\230\\020\\005t\\262\\221\\036\\301l\\272I\\203	{"by":"cfo","reason":"Within budget.","happened":null}
2933b68b-2e32-4cd5-8285-6c69534da256	acme	\\243b\\000M\\305J\\020c\\220\\022\\261\\371"92\\032	{"cents":120000}
2933b68b-2e32-4cd5-8285-6c69534da256	acme	YHe\\216\\34331\\003@\\321\\327\\323\\031\\274\\211\\204	"paid 120000"
2933b68b-2e32-4cd5-8285-6c69534da256	acme	aN\\205%\\2544@@\\270\\236\\304A\\360-\\262\\202	{"content":"paid 120000","calls":[]}
2933b68b-2e32-4cd5-8285-6c69534da256	acme	\\262u\\367\\365\\203\\357N\\223\\002/AWd\\201#%	{"sha256":"4509c7a27da32e56eb62f4e8ec728021a00a839d01e064500a2db5be794e3c4a","base64":"cGFpZCAxMjAwMDA="}
2933b68b-2e32-4cd5-8285-6c69534da256	acme	y\\246\\305:\\025\\206(K\\223\\353b!\\310\\263T%	{"path":"receipt.txt","sha256":"4509c7a27da32e56eb62f4e8ec728021a00a839d01e064500a2db5be794e3c4a","size":11}
2933b68b-2e32-4cd5-8285-6c69534da256	acme	\\321"\\312\\365b\\374/\\340,\\255\\010V\\312<[\\221	{"result":"paid 120000"}
2933b68b-2e32-4cd5-8285-6c69534da256	acme	\\361\\030\\221\\257\\350\\257\\315\\274\\306\\357\\030\\231q\\252\\303\\221	[{"role":"system","content":"Pay for the order."},{"role":"user","content":"# Mission\\\\n## input\\\\nZo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211\\\\n\\\\n## order (version 1, written by order at 2026-12-25 13:51 UTC, policy 1)\\\\n{\\\\"item\\\\":\\\\"laptops\\\\",\\\\"cents\\\\":120000}\\\\n\\\\n# Completed steps\\\\n- DONE: pay({\\\\"cents\\\\":120000}) -> \\\\"paid 120000\\\\" (entry 23). The run was rolled back to before it, but it still stands.\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]
2933b68b-2e32-4cd5-8285-6c69534da256	acme	\\240\\316\\370\\350\\014c\\252\\263\\001\\200\\260\\226\\307\\330\\363 	{"partitions":{"input":{"version":1,"seq":3,"value":"Zo\\303\\253's \\\\"laptops\\\\" \\\\\\\\ \\\\u0000 \\360\\237\\216\\211"},"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[{"seq":9,"at":"2026-12-25T13:51:29.728634+00:00","hash":"06ae5648aa8849483ab2dfd4b8a655a6","step":"order","tool":"price","arguments":{"item":"laptops"}}],"policy":"1","compressed":false,"arguments":{"cents":120000},"changes":[],"description":"Pay.","repeats":{"seq":23,"at":"2026-12-25T13:51:30.078130+00:00","step":"payment","tool":"pay","key":"d79cfe9f-ea6d-577b-894b-b63b1d8c3f42","arguments":{"cents":120000},"status":"happened","result":"paid 120000","rolled_back":true,"undo":null,"undo_note":""},"why":"An earlier call of this tool was rolled back, but its effect still stands."}
5267134e-153a-40c9-bacf-bf5d8fc58784	acme	\\257C\\241\\364\\3545.\\332\\267\\361R\\005s@\\267c	{"plan":{"pipeline":"purchase","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"order","reads":{"input":"input"},"gives":"order"},{"kind":"check","name":"affordable","reads":{"order":"order"}},{"kind":"agent","name":"payment","reads":{"input":"input","order":"order"},"guards":["affordable"],"gives":"payment"},{"kind":"step","name":"receipt","reads":{"payment":"payment"},"guards":["affordable"],"gives":"receipt"}],"gives":"receipt"},"output":"payment","partitions":{"input":{"owner":"input"},"order":{"owner":"order"},"payment":{"owner":"payment"},"receipt":{"owner":"receipt"}}},"constraints":[{"id":"c-0e7318","text":"Never spend more than $5,000.","agent":null}]}
5267134e-153a-40c9-bacf-bf5d8fc58784	acme	I-Udi\\375)\\370\\250\\216\\331\\312\\236\\302H\\361	{"model":"scripted","tools":[{"type":"function","function":{"name":"price","description":"Look up a price, in cents.","parameters":{"additionalProperties":false,"properties":{"item":{"type":"string"}},"required":["item"],"type":"object"}}}]}
5267134e-153a-40c9-bacf-bf5d8fc58784	acme	\\227\\230t\\2723v\\236\\274\\212\\376\\320\\033\\2220K[	[{"role":"system","content":"Price the item.\\\\n\\\\nWhen you are done, reply with nothing but JSON that fits this schema:\\\\n{\\\\"properties\\\\":{\\\\"item\\\\":{\\\\"type\\\\":\\\\"string\\\\"},\\\\"cents\\\\":{\\\\"type\\\\":\\\\"integer\\\\"}},\\\\"required\\\\":[\\\\"item\\\\",\\\\"cents\\\\"],\\\\"title\\\\":\\\\"Order\\\\",\\\\"type\\\\":\\\\"object\\\\"}"},{"role":"user","content":"# Mission\\\\n## input\\\\nlaptops\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]
5267134e-153a-40c9-bacf-bf5d8fc58784	acme	\\374\\353\\324\\313\\274\\276\\022\\231\\224\\202\\006pg\\370E\\004	{"content":null,"calls":[{"id":"call_0_0","name":"price","arguments":"{\\\\"item\\\\": \\\\"laptops\\\\"}"}]}
5267134e-153a-40c9-bacf-bf5d8fc58784	acme	loPb\\200\\352\\213v\\376ZPQ\\334;L\\362	{"item":"laptops"}
5267134e-153a-40c9-bacf-bf5d8fc58784	acme	\\226\\230\\266\\177\\230\\213\\3657F\\362\\257.\\022m\\356\\250	120000
5267134e-153a-40c9-bacf-bf5d8fc58784	acme	}\\326=\\200\\002\\004\\364\\007\\3115\\262\\204X\\221\\354w	{"content":"{\\\\"item\\\\": \\\\"laptops\\\\", \\\\"cents\\\\": 120000}","calls":[]}
5267134e-153a-40c9-bacf-bf5d8fc58784	acme	\\367\\177\\\\*\\2630\\261\\357\\204-\\320\\367\\242\\337+\\237	{"item":"laptops","cents":120000}
5267134e-153a-40c9-bacf-bf5d8fc58784	acme	\\274HkN<\\224\\203\\0376\\034\\012>\\233\\341\\012@	{"partitions":{"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[],"policy":"1","compressed":false,"arguments":{"order":{"item":"laptops","cents":120000}},"error":null}
5267134e-153a-40c9-bacf-bf5d8fc58784	acme	\\335\\031\\241\\026\\277\\006\\220\\353\\212\\232\\233\\032\\341\\374hY	{"model":"scripted","tools":[{"type":"function","function":{"name":"pay","description":"Pay.","parameters":{"additionalProperties":false,"properties":{"cents":{"type":"integer"}},"required":["cents"],"type":"object"}}}]}
5267134e-153a-40c9-bacf-bf5d8fc58784	acme	Y\\007\\200\\303\\225H\\250X\\037\\265i\\026\\257S\\247\\211	[{"role":"system","content":"Pay for the order."},{"role":"user","content":"# Mission\\\\n## input\\\\nlaptops\\\\n\\\\n## order (version 1, written by order at 2026-12-25 13:51 UTC, policy 1)\\\\n{\\\\"item\\\\":\\\\"laptops\\\\",\\\\"cents\\\\":120000}\\\\n\\\\n# Active constraints\\\\n- [c-0e7318] Never spend more than $5,000."}]
5267134e-153a-40c9-bacf-bf5d8fc58784	acme	E\\3031\\344-\\371\\212\\216Ls\\370\\321\\311\\017&\\230	{"content":null,"calls":[{"id":"call_0_0","name":"pay","arguments":"{\\\\"cents\\\\": 120000}"}]}
5267134e-153a-40c9-bacf-bf5d8fc58784	acme	\\330\\212\\2651\\006\\314\\016\\245\\351\\277X\\306P\\032\\330:	{"partitions":{"input":{"version":1,"seq":3,"value":"laptops"},"order":{"version":1,"seq":12,"value":{"item":"laptops","cents":120000}}},"workspaces":{},"observations":[{"seq":9,"at":"2026-12-25T13:51:30.818285+00:00","hash":"9698b67f988bf53746f2af2e126deea8","step":"order","tool":"price","arguments":{"item":"laptops"}}],"policy":"1","compressed":false,"arguments":{"cents":120000},"changes":[],"description":"Pay."}
37e5719d-aa94-4761-8e9d-48571f065159	acme	\\356\\021\\260\\177\\264\\021bE\\334\\232\\204\\204\\323\\221$\\230	{"plan":{"pipeline":"post","version":"1","root":{"kind":"sequence","children":[{"kind":"step","name":"letter","gives":"letter","effect":"once"}],"gives":"letter"},"output":"letter","partitions":{"input":{"owner":"input"},"letter":{"owner":"letter"}}},"constraints":[]}
37e5719d-aa94-4761-8e9d-48571f065159	acme	\\2374\\272\\0343D\\036\\365\\220{;\\301\\253\\370\\217p	{}
37e5719d-aa94-4761-8e9d-48571f065159	acme	\\252w\\376\\020]\\2179\\262\\220E\\352\\335\\224\\010i7	"ConnectionError: The line went dead."
37e5719d-aa94-4761-8e9d-48571f065159	acme	\\260TW\\315ctU\\343\\215\\214\\342\\246\\271\\354\\010\\201	{"arguments":{},"key":"3ed64862-e838-5ca7-be7d-638a287d59de","why":"ConnectionError: The line went dead."}
1b41411a-27ca-4562-b2dc-a99631030ee8	acme	\\030E.\\314\\032w\\357\\373$\\326\\314\\232?\\210o*	{"kind":"message","text":"I drink green tea.","at":"2026-12-25T13:51:31+00:00"}
1b41411a-27ca-4562-b2dc-a99631030ee8	acme	L\\314I\\034\\005\\003)\\300=h\\207\\260\\036\\226\\345g	{"plan":{"pipeline":"assist","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"aide","reads":{"input":"input"},"gives":"aide"}],"gives":"aide"},"output":"aide","partitions":{"input":{"owner":"input"},"aide":{"owner":"aide"}}},"constraints":[]}
1b41411a-27ca-4562-b2dc-a99631030ee8	acme	]\\203\\366T\\304\\305!V:\\234\\301\\341\\032G\\012\\256	{"kind":"message","text":"I drink green tea.","name":"","value":null,"at":"2026-12-25T13:51:31Z"}
5267134e-153a-40c9-bacf-bf5d8fc58784	acme	\\015\\305\\2671w6\\260\\217\\366\\014t4\\321D]\\302	"laptops"
37e5719d-aa94-4761-8e9d-48571f065159	acme	v\\241\\342\\305\\376\\012\\316\\301\\247MYZ\\313\\335\\011\\367	null
1b41411a-27ca-4562-b2dc-a99631030ee8	acme	\\362\\377!\\033\\336\\261\\252F\\212~i\\221^?9]	{"model":"scripted","tools":[{"type":"function","function":{"name":"remember","description":"Keep a fact or preference (semantic), or a way of working (procedural), for later tasks.\\\\n\\\\n`subject` says what it is about, such as \\\\"home city\\\\": one record is held on each. For something that\\\\nthe user has just told you, give their exact words as `text`. For an inference, list the ids of the\\\\nrecords that it rests on in `based_on`.","parameters":{"additionalProperties":false,"properties":{"subject":{"maxLength":100,"minLength":1,"pattern":"[^\\\\\\\\s_\\\\\\\\x00]","type":"string"},"text":{"maxLength":2000,"minLength":1,"pattern":"\\\\\\\\S","type":"string"},"tier":{"default":"semantic","enum":["semantic","procedural"],"type":"string"},"based_on":{"default":[],"items":{"type":"string"},"maxItems":50,"type":"array"},"until":{"anyOf":[{"format":"date-time","type":"string"},{"type":"null"}],"default":null},"replace_held":{"default":false,"type":"boolean"}},"required":["subject","text"],"type":"object"}}},{"type":"function","function":{"name":"search_memory","description":"Search your lasting memory: facts, preferences, instructions and past tasks.","parameters":{"additionalProperties":false,"properties":{"query":{"maxLength":2000,"minLength":1,"pattern":"\\\\\\\\S","type":"string"}},"required":["query"],"type":"object"}}},{"type":"function","function":{"name":"forget","description":"Take a record out of use, because it is wrong or the user asks you to.","parameters":{"additionalProperties":false,"properties":{"id":{"type":"string"}},"required":["id"],"type":"object"}}},{"type":"function","function":{"name":"remind","description":"Commit to something: you will be woken with `text` as your task, at a time or on the next such event.\\\\n\\\\nGive either `at` or `event`. A time with no offset is the user's local time.","parameters":{"additionalProperties":false,"properties":{"text":{"maxLength":2000,"minLength":1,"pattern":"\\\\\\\\S","type":"string"},"at":{"anyOf":[{"format":"date-time","type":"string"},{"type":"null"}],"default":null},"event":{"anyOf":[{"pattern":"^[A-Za-z0-9_.:-]{1,100}$","type":"string"},{"type":"null"}],"default":null}},"required":["text"],"type":"object"}}},{"type":"function","function":{"name":"cancel_reminder","description":"Drop one of your open commitments.","parameters":{"additionalProperties":false,"properties":{"id":{"type":"string"}},"required":["id"],"type":"object"}}}]}
1b41411a-27ca-4562-b2dc-a99631030ee8	acme	\\034\\004\\025\\326\\027\\363\\226\\320\\177\\233b\\212f\\204\\003\\275	[{"role":"system","content":"Carry out the mission."},{"role":"user","content":"# Mission\\\\n## input\\\\n{\\\\"kind\\\\":\\\\"message\\\\",\\\\"text\\\\":\\\\"I drink green tea.\\\\",\\\\"name\\\\":\\\\"\\\\",\\\\"value\\\\":null,\\\\"at\\\\":\\\\"2026-12-25T13:51:31Z\\\\"}"}]
1b41411a-27ca-4562-b2dc-a99631030ee8	acme	\\015\\237R\\355\\177K\\0168\\254\\346\\354>\\235we\\313	{"content":null,"calls":[{"id":"call_0_0","name":"remember","arguments":"{\\\\"subject\\\\": \\\\"drink\\\\", \\\\"text\\\\": \\\\"The user drinks green tea.\\\\"}"},{"id":"call_0_1","name":"remind","arguments":"{\\\\"text\\\\": \\\\"Order more tea.\\\\", \\\\"event\\\\": \\\\"tea_is_low\\\\"}"}]}
1b41411a-27ca-4562-b2dc-a99631030ee8	acme	\\027\\007T\\016\\204\\016\\364\\305\\0021\\267\\316s\\207,\\356	"You will be woken on the event tea_is_low (m_53c4305df0913d)."
1b41411a-27ca-4562-b2dc-a99631030ee8	acme	n{\\337_\\373\\200\\374\\344\\271ax\\270u\\215Z^	"Remembered as m_945f63a4c23011."
1b41411a-27ca-4562-b2dc-a99631030ee8	acme	\\005\\207\\333\\033]4R\\243\\007`Q\\3244U\\210\\374	{"content":"Noted.","calls":[]}
1b41411a-27ca-4562-b2dc-a99631030ee8	acme	\\225<\\015\\340\\000#\\361\\247Iu-#N2\\351/	"Noted."
1b41411a-27ca-4562-b2dc-a99631030ee8	acme	6e\\264\\2048\\265\\326'\\364\\375\\325\\360\\225S/\\235	{"result":"Noted."}
\.

COPY perdure.pipelines (task_queue, name, description, deployed_at) FROM stdin;
released	aide-upkeep	{"name":"aide-upkeep","description":"","version":"1","policy":"1","plan":{"pipeline":"aide-upkeep","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"upkeep","reads":{"input":"input"},"gives":"upkeep"}],"gives":"upkeep"},"output":"upkeep","partitions":{"input":{"owner":"input"},"upkeep":{"owner":"upkeep"}}},"partitions":{"input":{"version":1,"schema":{"type":"string"}},"upkeep":{"version":1,"schema":{"$defs":{"Lesson":{"properties":{"tier":{"enum":["semantic","procedural"],"type":"string"},"subject":{"maxLength":100,"minLength":1,"type":"string"},"text":{"maxLength":1000,"minLength":1,"type":"string"}},"required":["tier","subject","text"],"title":"Lesson","type":"object"}},"properties":{"summary":{"maxLength":1800,"minLength":1,"type":"string"},"lessons":{"default":[],"items":{"$ref":"#/$defs/Lesson"},"maxItems":10,"type":"array"}},"required":["summary"],"title":"Digest","type":"object"}}}}	2026-12-25 13:51:27.078055+00
released	assist	{"name":"assist","description":"","version":"1","policy":"1","plan":{"pipeline":"assist","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"aide","reads":{"input":"input"},"gives":"aide"}],"gives":"aide"},"output":"aide","partitions":{"input":{"owner":"input"},"aide":{"owner":"aide"}}},"partitions":{"input":{"version":1,"schema":{"description":"What woke a resident: the input of its pipeline.","properties":{"kind":{"enum":["message","event","schedule","commitment"],"type":"string"},"text":{"default":"","type":"string"},"name":{"default":"","type":"string"},"value":{"default":null},"at":{"format":"date-time","type":"string"}},"required":["kind","at"],"title":"Wakeup","type":"object"}},"aide":{"version":1,"schema":{"type":"string"}}},"residents":["aide"]}	2026-12-25 13:51:27.078055+00
released	post	{"name":"post","description":"","version":"1","policy":"1","plan":{"pipeline":"post","version":"1","root":{"kind":"sequence","children":[{"kind":"step","name":"letter","gives":"letter","effect":"once"}],"gives":"letter"},"output":"letter","partitions":{"input":{"owner":"input"},"letter":{"owner":"letter"}}},"partitions":{"input":{"version":1,"schema":{}},"letter":{"version":1,"schema":{"type":"string"}}}}	2026-12-25 13:51:27.078055+00
released	purchase	{"name":"purchase","description":"","version":"1","policy":"1","plan":{"pipeline":"purchase","version":"1","root":{"kind":"sequence","children":[{"kind":"agent","name":"order","reads":{"input":"input"},"gives":"order"},{"kind":"check","name":"affordable","reads":{"order":"order"}},{"kind":"agent","name":"payment","reads":{"input":"input","order":"order"},"guards":["affordable"],"gives":"payment"},{"kind":"step","name":"receipt","reads":{"payment":"payment"},"guards":["affordable"],"gives":"receipt"}],"gives":"receipt"},"output":"payment","partitions":{"input":{"owner":"input"},"order":{"owner":"order"},"payment":{"owner":"payment"},"receipt":{"owner":"receipt"}}},"partitions":{"input":{"version":1,"schema":{"type":"string"}},"order":{"version":1,"schema":{"properties":{"item":{"type":"string"},"cents":{"type":"integer"}},"required":["item","cents"],"title":"Order","type":"object"}},"payment":{"version":1,"schema":{"type":"string"}},"receipt":{"version":1,"schema":{"description":"A file in /workspace.","properties":{"path":{"maxLength":1024,"minLength":1,"type":"string"}},"required":["path"],"title":"File","type":"object"}}}}	2026-12-25 13:51:27.078055+00
\.

COPY perdure.queued_runs (run, tenant, number, admitted_at) FROM stdin;
\.

COPY perdure.request_turns (run, "position", tenant, at) FROM stdin;
\.

COPY perdure.requests (id, tenant, number, run, seq, kind, status, expires_at) FROM stdin;
req_73589b6e589b6f6e	acme	1	cd240074-2bf1-476b-afed-f0c02ca8863d	19	approval	used	\N
req_64183476b10d803f	acme	2	2933b68b-2e32-4cd5-8285-6c69534da256	19	approval	used	\N
req_7ff45bf1954661bc	acme	3	2933b68b-2e32-4cd5-8285-6c69534da256	39	approval	open	\N
req_c44251b94ac65292	acme	4	5267134e-153a-40c9-bacf-bf5d8fc58784	19	approval	open	\N
req_46db7dfffcf4950c	acme	5	37e5719d-aa94-4761-8e9d-48571f065159	7	in_doubt	open	\N
\.

COPY perdure.resident_tasks (tenant, resident, number, id, kind, body, memory, run, finished, at) FROM stdin;
acme	f19bcb1a-2596-45e4-9cdb-f902d4765f4c	1	first	message	{"text":"I drink green tea."}	\N	1b41411a-27ca-4562-b2dc-a99631030ee8	t	2026-12-25 13:51:31.301678+00
\.

COPY perdure.resident_triggers (tenant, resident, id, schedule, due_at, event) FROM stdin;
acme	f19bcb1a-2596-45e4-9cdb-f902d4765f4c	m_53c4305df0913d	\N	\N	tea_is_low
\.

COPY perdure.residents (uid, tenant, name, workflow_id, task_queue, tasks, machines, declared, upkeep_at, created_at) FROM stdin;
f19bcb1a-2596-45e4-9cdb-f902d4765f4c	acme	aide	tenant:acme:resident:aide	released	1	{}	a189b6fbfc8f396c	2026-12-25 14:01:31.939477+00	2026-12-25 13:51:31.287435+00
\.

COPY perdure.runs (uid, tenant, number, id, pipeline, task_queue, key, status, opened, cancelling, epoch, head, since, inherited, undone, turns, tokens, created_at, updated_at) FROM stdin;
cd240074-2bf1-476b-afed-f0c02ca8863d	acme	1	completed	purchase	released	y\\257\\326\\241\\355\\365\\017\\235k\\333ou\\212\\3703 2g\\252\\317\\357\\225s\\244\\3721\\242\\222`\\375\\016\\204	completed	t	f	0	32	0	0	{}	4	828	2026-12-25 13:51:28.458136+00	2026-12-25 13:51:29.546701+00
1b41411a-27ca-4562-b2dc-a99631030ee8	acme	9	resident:aide:1	assist	released	\\206/\\011\\246\\327\\026W[,\\006\\327s\\232\\344P=\\365\\325\\236\\275\\255+hl\\334\\350\\343\\010ve\\322\\244	completed	t	f	0	15	0	0	{}	2	1625	2026-12-25 13:51:31.366121+00	2026-12-25 13:51:31.870891+00
5267134e-153a-40c9-bacf-bf5d8fc58784	acme	5	waiting	purchase	released	\\356\\315\\215%\\256\\275\\344\\266\\365\\033\\305\\032\\345\\207\\032\\332[+\\352S6fCH\\224^+\\365\\373\\015\\023>	running	t	f	0	19	0	0	{}	3	605	2026-12-25 13:51:30.637903+00	2026-12-25 13:51:31.046386+00
2933b68b-2e32-4cd5-8285-6c69534da256	acme	3	rolled_back	purchase	released	\\314\\354d\\301W\\316-Z\\211\\015E\\354P@Up{\\245g\\233\\210\\323\\274z\\222j;\\000\\325\\022\\242\\223	running	t	f	1	39	33	0	{[15,29),[30,32)}	5	1037	2026-12-25 13:51:29.585115+00	2026-12-25 13:51:30.5367+00
37e5719d-aa94-4761-8e9d-48571f065159	acme	7	in_doubt	post	released	\\007\\372\\351\\325\\351\\347<\\\\\\242\\203$Yz3\\022\\223\\202\\215M1W\\007\\3050\\364\\016\\021c?%sT	running	t	f	0	7	0	0	{}	0	0	2026-12-25 13:51:31.139213+00	2026-12-25 13:51:31.267635+00
\.

COPY perdure.secrets (tenant, name, sealed, set_at) FROM stdin;
acme	BANK_KEY	\\001\\012\\223JN&\\201\\262\\024\\021T\\343\\2729\\266\\347h[\\011\\335f\\033.\\006\\016\\331\\202uc\\215#\\033\\206P\\233}\\015\\313\\327\\005\\357\\241\\207\\003 \\345\\366\\017	2026-12-25 13:51:27.398937+00
\.

COPY perdure.tenant_limits (tenant, open_runs, active_runs, tokens_per_day, requests_per_minute, vms, allow_tools, deny_tools, own_model_key, day, tokens, requests_until) FROM stdin;
acme	50	\N	\N	\N	\N	\N	{}	f	\N	0	-infinity
\.

COPY perdure.tenant_salts (tenant, salt) FROM stdin;
acme	i\\217\\011J\\331\\225\\315\\213\\334\\366\\256IK\\221Y\\247\\246}Vl>U\\030\\352|\\340\\311QP\\012\\314\\033
\.

COPY perdure.tenants (tenant, created_at, erased_at, revision) FROM stdin;
acme	2026-12-25 13:51:27.383241+00	\N	0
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

SELECT pg_catalog.setval('perdure.runs_number_seq', 9, true);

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

CREATE INDEX runs_under_way ON perdure.runs USING btree (tenant, task_queue) WHERE (status = 'running'::text);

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
