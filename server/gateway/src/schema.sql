-- One API request and its reply.
CREATE TABLE exchanges (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    -- A digest of the whole request. A retry has the same one.
    key BLOB NOT NULL,
    conversation TEXT NOT NULL,
    -- The exchange whose reply this one follows, and how many of the request's items end there.
    parent INTEGER,
    known INTEGER NOT NULL DEFAULT 0,
    -- All that the conversation holds with this prompt, and then with its reply.
    tokens INTEGER NOT NULL DEFAULT 0,
    -- How many requests were given this exchange.
    callers INTEGER NOT NULL DEFAULT 1,
    -- A reply that is 'leaving' when the host dies may never have got out.
    delivery TEXT CHECK (delivery IN ('leaving', 'done')),
    -- Digests of the history with this reply at its end: without and with the text of results.
    loose BLOB,
    strict BLOB,
    -- Seconds since 1970.
    changed_at INTEGER NOT NULL DEFAULT (unixepoch()),
    -- An open exchange has only a prompt; an ended one has a reply or an error.
    error TEXT,
    reply TEXT,
    prompt TEXT
) STRICT;

CREATE INDEX exchanges_by_key ON exchanges (key);
CREATE INDEX exchanges_by_history ON exchanges (loose);
CREATE INDEX exchanges_by_conversation ON exchanges (conversation);
CREATE INDEX leaving_exchanges ON exchanges (delivery) WHERE delivery = 'leaving';

-- What a conversation has been told besides its history.
CREATE TABLE briefings (
    conversation TEXT PRIMARY KEY,
    json TEXT NOT NULL
) STRICT;

-- For clients that name an earlier reply in place of repeating the history.
CREATE TABLE transcripts (
    exchange INTEGER PRIMARY KEY REFERENCES exchanges ON DELETE CASCADE,
    previous INTEGER,
    -- JSON, in the client's own dialect: what the request and its reply added to `previous`.
    items TEXT NOT NULL
) STRICT;
