-- Memory, and resident agents.

-- pgvector is optional, and on many servers only a superuser may add it. Nothing here depends on it,
-- so it can also be added later.
DO $$
BEGIN
    CREATE EXTENSION IF NOT EXISTS vector;
EXCEPTION WHEN insufficient_privilege OR undefined_file OR feature_not_supported THEN
    NULL;
END $$;

CREATE TABLE memories (
    id text PRIMARY KEY CHECK (id ~ '^m_[0-9a-f]+$'),
    tenant text NOT NULL REFERENCES tenants,
    number bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    scope text COLLATE "C" NOT NULL,
    tier text NOT NULL CHECK (tier IN ('episodic', 'semantic', 'procedural', 'commitment')),
    authority text NOT NULL CHECK (authority IN ('tool', 'agent', 'user')),
    status text NOT NULL CHECK (status IN (
        'active', 'disputed', 'stale', 'superseded', 'retracted', 'expired', 'merged', 'summarised', 'done', 'erased')),
    subject text,
    body bytea,
    -- The lexemes of the subject and the text.
    terms text[] NOT NULL,
    -- Those by which a repetition of it is recognised.
    clues text[] NOT NULL,
    run uuid,
    author text,
    -- The policy, tools and sources that it rests on, each with its version at the time.
    watches jsonb NOT NULL,
    valid_from timestamptz NOT NULL,
    valid_until timestamptz,
    at timestamptz NOT NULL,
    successor text,
    -- The model that its embedding came from.
    embedded text COLLATE "C" NOT NULL DEFAULT '',
    -- Its run was erased for holding some other record, so that erasure passes this one over.
    spared boolean NOT NULL DEFAULT false,
    CHECK ((status = 'erased') = (body IS NULL)),
    CHECK (status <> 'erased' OR (subject IS NULL AND terms = '{}' AND clues = '{}'))
);
CREATE UNIQUE INDEX one_record_for_each_subject ON memories (tenant, scope, subject)
    WHERE status = 'active' AND tier <> 'commitment';
CREATE INDEX memories_merged ON memories (tenant, scope, subject) WHERE status = 'merged';
CREATE INDEX memories_tier ON memories (tenant, scope, tier, number) WHERE status IN ('active', 'stale');
CREATE INDEX memories_embedded ON memories (tenant, scope, embedded) WHERE status = 'active';
CREATE INDEX memories_watching ON memories (tenant) WHERE status = 'active' AND watches <> '{}';
CREATE INDEX memories_run ON memories (run);
CREATE INDEX memories_listed ON memories (tenant, number);

-- The search index of active records. It is a B-tree because row-level security keeps PostgreSQL from
-- using GIN (@@ is not leakproof), and because a search can then stop after a term's newest records.
CREATE TABLE memory_terms (
    tenant text,
    scope text COLLATE "C",
    term text COLLATE "C",
    number bigint,
    PRIMARY KEY (tenant, scope, term, number)
);

CREATE TABLE memory_sources (
    tenant text NOT NULL,
    memory text REFERENCES memories ON DELETE CASCADE,
    source text REFERENCES memories ON DELETE CASCADE,
    PRIMARY KEY (memory, source)
);
CREATE INDEX memory_sources_source ON memory_sources (source);

-- Every status that a record has had. `why` is Perdure's wording.
CREATE TABLE memory_changes (
    tenant text NOT NULL,
    memory text REFERENCES memories ON DELETE CASCADE,
    number bigint GENERATED ALWAYS AS IDENTITY,
    at timestamptz NOT NULL,
    status text NOT NULL,
    author text NOT NULL,
    why text NOT NULL,
    PRIMARY KEY (memory, number)
);
CREATE INDEX memory_changes_at ON memory_changes (tenant, at);

-- The ledger entries at which a record was put before a model.
CREATE TABLE memory_uses (
    tenant text NOT NULL,
    memory text REFERENCES memories ON DELETE CASCADE,
    run uuid,
    seq bigint,
    PRIMARY KEY (memory, run, seq)
);

CREATE TABLE memory_embeddings (
    tenant text NOT NULL,
    memory text PRIMARY KEY REFERENCES memories ON DELETE CASCADE,
    scope text COLLATE "C" NOT NULL,
    model text NOT NULL,
    dimensions integer NOT NULL,
    embedding real[] NOT NULL
);
CREATE INDEX memory_embeddings_scope ON memory_embeddings (tenant, scope, model);

CREATE TABLE residents (
    uid uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    tenant text NOT NULL REFERENCES tenants,
    name text COLLATE "C" NOT NULL,
    workflow_id text NOT NULL,
    task_queue text NOT NULL,
    tasks bigint NOT NULL DEFAULT 0,
    -- For each sandbox, where its VM stood when the last task ended.
    machines jsonb NOT NULL DEFAULT '{}',
    -- A hash of the declaration that it last ran under.
    declared text NOT NULL DEFAULT '',
    upkeep_at timestamptz,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (tenant, name)
);

CREATE TABLE resident_tasks (
    tenant text NOT NULL,
    resident uuid REFERENCES residents ON DELETE CASCADE,
    number bigint,
    id text NOT NULL,
    kind text NOT NULL CHECK (kind IN ('message', 'event', 'schedule', 'commitment', 'upkeep')),
    -- Null once erased.
    body bytea,
    -- The commitment that it keeps.
    memory text,
    run uuid UNIQUE,
    finished boolean NOT NULL DEFAULT false,
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (resident, number),
    UNIQUE (resident, id)
);
CREATE INDEX resident_queue ON resident_tasks (resident, number) WHERE NOT finished;

-- A commitment (its id is its memory record's) or a schedule (its id is its name).
CREATE TABLE resident_triggers (
    tenant text NOT NULL,
    resident uuid REFERENCES residents ON DELETE CASCADE,
    id text,
    schedule text,
    due_at timestamptz,
    event text,
    PRIMARY KEY (resident, id),
    CHECK ((due_at IS NULL) <> (event IS NULL))
);

CALL isolate_tenants('memories');
CALL isolate_tenants('memory_terms');
CALL isolate_tenants('memory_sources');
CALL isolate_tenants('memory_changes');
CALL isolate_tenants('memory_uses');
CALL isolate_tenants('memory_embeddings');
CALL isolate_tenants('residents');
CALL isolate_tenants('resident_tasks');
CALL isolate_tenants('resident_triggers');

INSERT INTO grants VALUES
    ('memories', 'INSERT, UPDATE (status, successor, embedded, spared)'),
    ('memory_terms', 'INSERT, DELETE'),
    ('memory_sources', 'INSERT'),
    ('memory_changes', 'INSERT'),
    ('memory_embeddings', 'INSERT, UPDATE'),
    ('residents', 'INSERT, UPDATE'),
    ('resident_tasks', 'INSERT, UPDATE'),
    ('resident_triggers', 'INSERT, UPDATE, DELETE');

-- A run's erasure empties what these rows hold of it, and leaves them for the audit.
INSERT INTO erasure_exemptions VALUES ('memories', 'run'), ('memory_uses', 'run'), ('resident_tasks', 'run');
CREATE TRIGGER open_tenant BEFORE INSERT ON memories FOR EACH ROW EXECUTE FUNCTION refuse_erased_tenant();
CREATE TRIGGER open_tenant BEFORE INSERT ON residents FOR EACH ROW EXECUTE FUNCTION refuse_erased_tenant();

-- Changes to a tenant's memory queue on this advisory lock. Whoever relies on a status shares it.
CREATE FUNCTION memory_lock() RETURNS bigint LANGUAGE sql STABLE
    RETURN hashtextextended('perdure.memory:' || current_tenant(), 0);

CREATE FUNCTION memory_words(p_text text) RETURNS text[] LANGUAGE sql IMMUTABLE
    RETURN tsvector_to_array(to_tsvector('english', p_text));

-- For a text of any length. A tsvector holds at most 1 MB, so it is read in pieces that overlap.
CREATE FUNCTION all_memory_words(p_text text) RETURNS SETOF text LANGUAGE sql IMMUTABLE AS $$
    SELECT unnest(memory_words(substr(p_text, start, 51000))) FROM generate_series(1, length(p_text), 50000) start
$$;

CREATE FUNCTION scope_within(p_inner text, p_outer text) RETURNS boolean LANGUAGE sql IMMUTABLE
    RETURN p_outer = '/' OR (p_inner || '/') ^@ (p_outer || '/');

CREATE FUNCTION follow_memory() RETURNS trigger LANGUAGE plpgsql AS $$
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

CREATE TRIGGER follow_memory AFTER INSERT OR UPDATE OF status ON memories
    FOR EACH ROW EXECUTE FUNCTION follow_memory();

CREATE FUNCTION keep_scope() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF scope_within(
        (SELECT scope FROM memories WHERE id = NEW.memory), (SELECT scope FROM memories WHERE id = NEW.source)
    ) IS NOT TRUE THEN
        RAISE EXCEPTION 'A record derived from % must stay within its scope.', NEW.source USING ERRCODE = 'PD008';
    END IF;
    RETURN NEW;
END $$;

CREATE TRIGGER keep_scope BEFORE INSERT ON memory_sources FOR EACH ROW EXECUTE FUNCTION keep_scope();

-- A fork's copied entries count too, since it holds copies of the prompts.
CREATE FUNCTION follow_recall() RETURNS trigger LANGUAGE plpgsql AS $$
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

CREATE TRIGGER follow_recall AFTER INSERT ON ledger FOR EACH ROW
    WHEN (NEW.kind = 'recalled') EXECUTE FUNCTION follow_recall();

-- Empties records, and blanks their lines in the payloads of the runs that saw them. This is the only
-- way in which a payload ever changes. A line starts "[ID, " and ends at a line break or with its string.
CREATE FUNCTION erase_memories(p_ids text[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = perdure, pg_temp AS $$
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

-- The schema that holds pgvector, or null without it. An index needs a fixed number of dimensions,
-- which only the first embedding tells, so it is made here.
CREATE FUNCTION prepare_embeddings(p_dimensions integer) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = perdure, pg_temp AS $$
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
END $$;
