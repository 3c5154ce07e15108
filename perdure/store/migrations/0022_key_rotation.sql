-- The master keys that processes have run with, by an id that says nothing of the key.
CREATE TABLE master_keys (
    id text PRIMARY KEY,
    -- `perdure key rotate` has made this the key for new tenants.
    is_current boolean NOT NULL DEFAULT false
);
CREATE UNIQUE INDEX one_current_key ON master_keys (is_current) WHERE is_current;

-- A rotation replaces the salt with all that the tenant's keys derive from, encrypted under the key `key_id`.
-- A process of an older release then fails, where a new salt would have made it use the wrong keys.
ALTER TABLE tenant_salts ALTER salt DROP NOT NULL, ADD key_id text, ADD sealed bytea,
    ADD CHECK ((salt IS NULL) = (sealed IS NOT NULL) AND (sealed IS NULL) = (key_id IS NULL));

INSERT INTO grants VALUES ('master_keys', 'INSERT, UPDATE (is_current)');
UPDATE grants SET privileges = 'INSERT, UPDATE (salt, key_id, sealed)' WHERE relation = 'tenant_salts';
