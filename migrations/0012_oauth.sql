-- The hashes of what OAuth clients hold. All with one owner are a family, and stand for that token.
CREATE TABLE oauth_secrets (
    hash BLOB NOT NULL UNIQUE,
    -- A refresh token is 'spent' once it has been traded, and is kept so that a second use is noticed.
    kind TEXT NOT NULL CHECK (kind IN ('access', 'refresh', 'spent')),
    -- The identity of the token, so that a later token of that name does not get them.
    owner TEXT NOT NULL,
    -- The hash of the client's id.
    client BLOB NOT NULL,
    -- Of an access token. A refresh token lasts as long as its owner.
    expires TEXT
) STRICT;

CREATE INDEX oauth_secrets_by_owner ON oauth_secrets (owner, kind);
