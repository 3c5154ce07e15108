-- Looks into VMs. A row is there for as long as a person has a clone, or waits for one.
CREATE TABLE looks (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    run uuid NOT NULL,
    tenant text NOT NULL,
    -- The ledger entry that says who looks at what.
    seq bigint NOT NULL,
    -- The host that saved the checkpoint. It has the first chance, as it is likely to have the template.
    preferred text,
    host text,
    -- The hosts that can't wake the checkpoint, and what the last of them said.
    passed text[] NOT NULL DEFAULT '{}',
    problem text,
    -- Each side's public key for this look. The private keys are never stored.
    client_key bytea NOT NULL,
    host_key bytea,
    created_at timestamptz NOT NULL DEFAULT now(),
    -- Each side keeps its own time fresh, and gives the look up once the other's has passed.
    client_until timestamptz NOT NULL,
    host_until timestamptz
);
CREATE INDEX looks_tenant ON looks (tenant);
CREATE INDEX looks_unclaimed ON looks (client_until) WHERE host IS NULL;

-- What one side of a look has sent and the other has yet to take, encrypted.
CREATE UNLOGGED TABLE look_messages (
    look uuid REFERENCES looks ON DELETE CASCADE,
    tenant text NOT NULL,
    receiver text CHECK (receiver IN ('client', 'host')),
    number bigint,
    sealed bytea NOT NULL,
    PRIMARY KEY (look, receiver, number)
);
-- Encrypted bytes don't compress.
ALTER TABLE look_messages ALTER sealed SET STORAGE EXTERNAL;

CALL isolate_tenants('looks');
CALL isolate_tenants('look_messages');
CREATE POLICY pending ON looks FOR SELECT USING (current_tenant() = '');
INSERT INTO grants VALUES ('looks', 'INSERT, UPDATE, DELETE'), ('look_messages', 'INSERT, DELETE');

-- An erasure waits for a run's clones to go, as it does for the run's VMs.
CREATE FUNCTION erase_clones() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO erasure_tasks (erasure, tenant, kind, name, host)
    SELECT NEW.number, tenant, 'vm', run || '/!' || id, host FROM looks
    WHERE tenant = NEW.tenant AND run = coalesce(NEW.run, run) AND host IS NOT NULL;
    RETURN NULL;
END $$;

CREATE TRIGGER erase_clones AFTER INSERT ON erasures FOR EACH ROW EXECUTE FUNCTION erase_clones();
