CREATE TABLE conversations (
    id TEXT PRIMARY KEY,
    url TEXT,
    -- The site's id for the last prompt that was answered.
    head TEXT
) STRICT;

CREATE TABLE turns (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    -- Given up by a turn that ends without having been sent.
    key TEXT UNIQUE,
    conversation TEXT NOT NULL REFERENCES conversations,
    effort TEXT NOT NULL,
    -- 'sent' is written before the click, so it means "may have been sent".
    state TEXT NOT NULL CHECK (state IN ('queued', 'sent', 'ended')),
    attempt INTEGER NOT NULL DEFAULT 0,
    -- The site's id for the prompt.
    message TEXT,
    fingerprint INTEGER NOT NULL,
    created_at INTEGER NOT NULL DEFAULT (unixepoch())
) STRICT;

CREATE INDEX unended_turns ON turns (state) WHERE state != 'ended';

-- Apart from `turns`, so that a change of state does not rewrite a long prompt.
CREATE TABLE prompts (
    turn INTEGER PRIMARY KEY REFERENCES turns,
    text TEXT NOT NULL
) STRICT;

CREATE TABLE outcomes (
    turn INTEGER PRIMARY KEY REFERENCES turns,
    json TEXT NOT NULL
) STRICT;
