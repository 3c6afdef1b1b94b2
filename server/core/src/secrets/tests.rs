use super::*;

#[test]
fn a_secret_goes_whole() {
    let body = "Ab1+".repeat(16);
    let key = format!(
        "-----BEGIN RSA PRIVATE KEY-----\n+{body}\n+{body}\n+-----END RSA PRIVATE KEY-----"
    );
    let github = format!("ghp_{}", "a1".repeat(20));
    let sendgrid = format!("SG.{}.{}", "a".repeat(22), "b".repeat(43));
    for (form, secret) in [
        ("a ~ b", &*key),
        ("key: |\n+    ~", &key.replace("\n+", "\n+    ")),
        ("\"~\"", &key.replace("\n+", "\\n\" +\n  \"")),
        ("# ~", &key.replace("\n+", "\n# ")),
        ("password = ~\n", "hunter2hunter2"),
        ("password: ~ # live", "hunter2hunter2"),
        ("DB_PASSWORD=~", "Summer.2024!"),
        ("JWT_SECRET=~", "myveryownvalue"),
        ("password = \"~\"", "k9|Lm2pQ7wZx"),
        ("token = \"~\"", &github),
        ("mail(~)", &sendgrid),
        ("redis://:~@db", "hunter22"),
        ("postgres://zoë:~@db/x", "swordfish"),
        ("aws_secret_access_key = ~\n", "wJalr7XUtn/K7MDENG9bPx"),
        ("+DB_PASSWORD=~\r\n", "Xy7$kLm9pQ2w"),
        ("  POSTGRES_PASSWORD: ~", "swordfish"),
        ("  password: ~\n", "hunter22"),
        ("docker run -e MYSQL_ROOT_PASSWORD=~ mysql", "Swordfish"),
        ("password = '~'", "pa$$word"),
        ("const JWT_SECRET: &str = \"~\";", "tr0ub4dor"),
        ("export DB_PASSWORD=~\nok", "hunter2hunter2"),
        (r#"{"apiKey": "~"}"#, "0123456789abc"),
        ("'client_secret' => '~',", "3f2b8c1e-77aa-4c1d-9e0b-5d6f7a8b9c0d"),
        ("Authorization: Bearer ~", "q8Zt2LmV0xKp7RwYb3Nc"),
    ] {
        assert_eq!(redact(&form.replace('~', secret)), (form.replace('~', MARK), 1));
    }
}

#[test]
fn an_expression_a_type_or_a_label_stays() {
    for code in [
        "let token = next_token();",
        "password = \"${PASSWORD}\"",
        "API_KEY=os.environ.get(x)",
        "API_KEY=${KEY}",
        "DB_PASSWORD=$db_password_2",
        "SECRET=read(path)",
        "https://a.b:80/@c postgres://user:password@host/db mysql://u:%s@h",
        "  DB_PASSWORD: string",
        "  DB_PASSWORD: SecretStr",
        "  signingKey: Ed25519PrivateKey",
        "  password: Argon2Hash",
        "secret = settings.oauth2ClientSecret",
        "let accessKey = process.env.S3_ACCESS_KEY_V2",
        "password=sha256_password,",
        "password = password2",
        "{ password: \"Mot de passe\", newPassword: \"Passwort\", token: \"Jeton\" }",
        "CHANGE_PASSWORD = \"/api/v2/change-password\"",
        "enum Grant { RefreshToken = \"oauth2_refresh_token\" }",
        "'password' => 'required|min:8',",
        "password: '#password-input', NUMBER_TOKEN = \"[0-9]+(e[0-9]+)?\"",
        "pad_token = \"<|endoftext|>\"",
        "Authorization: Bearer YOUR_ACCESS_TOKEN_GOES_HERE",
        "MAX_TOKEN=4096",
        r#""postgres://"+user+":"+pw+"@"+host"#,
        r#""?token="+tok+"&password="+pass1+"&x""#,
        "password=new_pw2",
        "password: argon2_hash",
        "const MAX_PASSWORD: usize = 64; token = \"my_jwt_token\"",
        "API_KEY=[REDACTED]",
    ] {
        assert_eq!(redact(code), (code.into(), 0));
    }
}

#[test]
fn nearly_every_generated_key_is_found() {
    use sha2::{Digest, Sha256};
    let base62 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    for alphabet in [&base62[..16], &base62[..36], base62] {
        let key = |seed: u32| -> String {
            let letter =
                |byte: &u8| alphabet.as_bytes()[usize::from(*byte) % alphabet.len()] as char;
            Sha256::digest(seed.to_le_bytes()).iter().map(letter).collect()
        };
        let missed = (0..1000).filter(|seed| redact(&format!("apiKey: '{}'", key(*seed))).1 == 0);
        assert!(missed.count() <= 10, "{alphabet}");
    }
}
