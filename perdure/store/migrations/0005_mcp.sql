-- What the MCP SDK stores for a tenant: tokens, client registrations and consents under way.
CREATE TABLE oauth_values (
    tenant text REFERENCES tenants,
    key text,
    sealed bytea NOT NULL,
    expires_at timestamptz,
    PRIMARY KEY (tenant, key)
);

CALL isolate_tenants('oauth_values');
CREATE TRIGGER open_tenant BEFORE INSERT ON oauth_values FOR EACH ROW EXECUTE FUNCTION refuse_erased_tenant();
INSERT INTO grants VALUES ('oauth_values', 'INSERT, UPDATE, DELETE');
