-- The bytes behind `File` values, once for each tenant. Release 0.1.0 kept them among a run's payloads.
CREATE TABLE files (
    tenant text NOT NULL REFERENCES tenants,
    sha256 text NOT NULL,
    body bytea NOT NULL,
    -- An upload is kept until then even if no run holds it. Null once a run has taken it.
    wanted_until timestamptz,
    PRIMARY KEY (tenant, sha256)
);
-- Images and PDFs are compressed already, and an uncompressed body's first bytes can be read alone.
ALTER TABLE files ALTER body SET STORAGE EXTERNAL;
CREATE INDEX files_uploaded ON files (tenant, wanted_until) WHERE wanted_until IS NOT NULL;

-- The runs that hold each file. Only they can read it.
CREATE TABLE file_holders (
    run uuid NOT NULL,
    tenant text NOT NULL,
    sha256 text NOT NULL,
    PRIMARY KEY (run, sha256),
    FOREIGN KEY (tenant, sha256) REFERENCES files
);
CREATE INDEX file_holders_file ON file_holders (tenant, sha256);

CALL isolate_tenants('files');
CALL isolate_tenants('file_holders');
INSERT INTO grants VALUES ('files', 'INSERT, UPDATE (wanted_until), DELETE'), ('file_holders', 'INSERT');
CREATE TRIGGER open_tenant BEFORE INSERT ON files FOR EACH ROW EXECUTE FUNCTION refuse_erased_tenant();

-- Erasure deletes a run's rows in file_holders. A file goes with the last of them.
CREATE FUNCTION release_file() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- After this lock, the next statement sees any holder that was being added or removed.
    PERFORM FROM files WHERE tenant = OLD.tenant AND sha256 = OLD.sha256 FOR UPDATE;
    DELETE FROM files f WHERE tenant = OLD.tenant AND sha256 = OLD.sha256 AND wanted_until IS NULL
        AND NOT EXISTS (SELECT FROM file_holders h WHERE h.tenant = f.tenant AND h.sha256 = f.sha256);
    RETURN NULL;
END $$;

CREATE TRIGGER release_file AFTER DELETE ON file_holders FOR EACH ROW EXECUTE FUNCTION release_file();
