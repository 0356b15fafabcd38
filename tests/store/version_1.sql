-- A database as the first release left it. Never edit this: add a file for a later version.
CREATE TABLE keys (
    id TEXT PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    app TEXT NOT NULL,
    name TEXT NOT NULL,
    scopes TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    expires_at DOUBLE PRECISION,
    revoked_at DOUBLE PRECISION
);
CREATE TABLE receipts (
    id TEXT PRIMARY KEY,
    details TEXT NOT NULL,
    started_at DOUBLE PRECISION NOT NULL,
    app TEXT NOT NULL,
    model TEXT NOT NULL,
    requests BIGINT NOT NULL,
    errors BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    cache_creation_input_tokens BIGINT NOT NULL,
    cache_read_input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cost_usd DOUBLE PRECISION NOT NULL,
    unpriced BIGINT NOT NULL,
    estimated BIGINT NOT NULL,
    ms DOUBLE PRECISION NOT NULL
);
CREATE INDEX receipts_by_time ON receipts (started_at);
CREATE INDEX receipts_by_app ON receipts (app, started_at);
CREATE INDEX receipts_with_errors ON receipts (started_at) WHERE errors = 1;
CREATE TABLE hourly_totals (
    started_at DOUBLE PRECISION NOT NULL,
    app TEXT NOT NULL,
    model TEXT NOT NULL,
    requests BIGINT NOT NULL,
    errors BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    cache_creation_input_tokens BIGINT NOT NULL,
    cache_read_input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cost_usd DOUBLE PRECISION NOT NULL,
    unpriced BIGINT NOT NULL,
    estimated BIGINT NOT NULL,
    ms DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (started_at, app, model)
);
CREATE TABLE files (
    id TEXT PRIMARY KEY,
    app TEXT NOT NULL,
    filename TEXT NOT NULL,
    media_type TEXT NOT NULL,
    purpose TEXT NOT NULL,
    size BIGINT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    expires_at DOUBLE PRECISION
);
CREATE INDEX files_by_app ON files (app, id);
CREATE INDEX files_by_expiry ON files (expires_at);
CREATE TABLE file_pieces (
    file_id TEXT NOT NULL REFERENCES files (id) ON DELETE CASCADE,
    position INTEGER NOT NULL,
    data BYTEA NOT NULL,
    PRIMARY KEY (file_id, position)
);
CREATE TABLE plugboard_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY);

INSERT INTO plugboard_version VALUES ('0001');
INSERT INTO keys VALUES ('key_000000000001', 'be645cd65ca2723ee74304473ee3ae782f6c6f9d5fea5fe355bdb668ca7eb821', 'web', '', 'inference,files', 1772323200, NULL, NULL);
INSERT INTO receipts VALUES ('req_01', '{"path":"/v1/messages","model_asked":"fast","streamed":false,"status":200,"outcome":"ok","error":null,"failed_stage":null,"first_output_ms":null,"cache_1h":1,"attempts":[{"model":"lab/m","status":200,"fault":null}],"stages":[["auth",0,12]]}', 1772323260, 'web', 'lab/m', 1, 0, 11, 3, 5, 7, 0.5, 0, 0, 20);
INSERT INTO hourly_totals VALUES (1772323200, 'web', 'lab/m', 1, 0, 11, 3, 5, 7, 0.5, 0, 0, 20);
INSERT INTO files VALUES ('file_00000000000000000000000000000001', 'web', 'café.txt', 'text/plain', 'user_data', 2, 1772323200, NULL);
INSERT INTO file_pieces VALUES ('file_00000000000000000000000000000001', 0, X'6869');
