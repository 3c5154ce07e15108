-- Run once, by psql 15 or later, as PostgreSQL's superuser. The passwords come from the environment.
\getenv owner_password OWNER_PASSWORD
\getenv worker_password WORKER_PASSWORD
\getenv temporal_password TEMPORAL_PASSWORD

-- Only `perdure migrate` connects as the owner. Workers own nothing, so they can't lift the database's rules.
CREATE ROLE perdure_owner LOGIN PASSWORD :'owner_password';
CREATE ROLE perdure_worker LOGIN PASSWORD :'worker_password';
CREATE DATABASE perdure OWNER perdure_owner;
GRANT CONNECT ON DATABASE perdure TO perdure_worker;

CREATE ROLE temporal LOGIN PASSWORD :'temporal_password';
CREATE DATABASE temporal OWNER temporal;
CREATE DATABASE temporal_visibility OWNER temporal;

REVOKE ALL ON DATABASE perdure, temporal, temporal_visibility FROM PUBLIC;

-- Memory uses pgvector, which only a superuser may add.
\connect perdure
CREATE EXTENSION IF NOT EXISTS vector;
