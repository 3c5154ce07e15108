-- The words by which runs and requests are found. Under row-level security PostgreSQL would not use a
-- text-search or trigram index, since their operators are not leakproof. It does use a B-tree.

CREATE TABLE search_terms (
    tenant text,
    listing text CHECK (listing IN ('run', 'request')),
    term text COLLATE "C",
    -- The `number` of the run or the request.
    number bigint,
    run uuid NOT NULL,
    PRIMARY KEY (tenant, listing, term, number)
);
CREATE INDEX search_terms_of ON search_terms (run, number, term);
CALL isolate_tenants('search_terms');
INSERT INTO grants VALUES ('search_terms', 'INSERT');

CREATE INDEX runs_by_pipeline ON runs (tenant, pipeline, number);
CREATE INDEX runs_by_status ON runs (tenant, status, number);
CREATE INDEX requests_in_order ON requests (tenant, number);

-- The first 32 different words of a text, in lower case, each cut to 40 characters.
CREATE FUNCTION search_words(p_text text) RETURNS text[] LANGUAGE sql IMMUTABLE RETURN ARRAY(
    SELECT left(word, 40) FROM regexp_split_to_table(lower(p_text), '[\x01-/:-`{-\x7f]+') WITH ORDINALITY AS t (word, place)
    WHERE word <> '' GROUP BY 1 ORDER BY min(place) LIMIT 32);

CREATE FUNCTION add_search_terms(p_listing text, p_number bigint, p_run uuid, p_text text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO search_terms SELECT current_tenant(), p_listing, unnest(search_words(p_text)), p_number, p_run
    ON CONFLICT DO NOTHING;
END $$;

-- What a request is found by, apart from its arguments.
CREATE FUNCTION request_names(asked requests) RETURNS text LANGUAGE sql STABLE RETURN (
    SELECT concat_ws(' ', asked.id, e.facts->>'tool', e.step, r.id) FROM ledger e JOIN runs r ON r.uid = e.run
    WHERE e.run = asked.run AND e.seq = asked.seq);

CREATE FUNCTION follow_names() RETURNS trigger LANGUAGE plpgsql AS $$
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

CREATE TRIGGER follow_names AFTER INSERT ON runs FOR EACH ROW EXECUTE FUNCTION follow_names();
CREATE TRIGGER follow_names AFTER INSERT ON requests FOR EACH ROW EXECUTE FUNCTION follow_names();
CREATE TRIGGER follow_names AFTER INSERT OR UPDATE ON starters FOR EACH ROW EXECUTE FUNCTION follow_names();

-- Row-level security holds for the owner too, so each tenant is visited in turn.
DO $$
DECLARE
    v_tenant text;
BEGIN
    FOR v_tenant IN SELECT tenant FROM tenants LOOP
        PERFORM set_config('perdure.tenant', v_tenant, true);
        PERFORM add_search_terms('run', number, uid, id) FROM runs WHERE tenant = v_tenant AND key IS NOT NULL;
        PERFORM add_search_terms('request', number, run, request_names(q)) FROM requests q WHERE tenant = v_tenant;
    END LOOP;
END $$;
