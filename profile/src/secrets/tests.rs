use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{MASK, mask_command, mask_text};

/// `|` stands between arguments.
fn masked(line: &str) -> String {
    mask_command(&line.split('|').map(String::from).collect::<Vec<_>>()).join("|")
}

/// Each secret stands between `«` and `»`.
#[track_caller]
fn assert_masked(mask: fn(&str) -> String, cases: &[&str]) {
    let mut wrong = Vec::new();
    for case in cases {
        let pieces = case.split(['«', '»']).enumerate();
        let expected: String = pieces.map(|(n, piece)| [piece, MASK][n % 2]).collect();
        let once = mask(&case.replace(['«', '»'], ""));
        if once != expected || mask(&once) != once {
            wrong.push(format!("{case}\n gave {once}\n then {}", mask(&once)));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn options_properties_and_variables_lose_their_values() {
    assert_masked(
        masked,
        &[
            "java|-Ddb.password=«two words, é»|-Xmx1g|-Djavax.net.ssl.keyStorePassword=«x»|Main",
            "app|--token|«abc»|--port|80|--api-key=«abc»|--client_secret|«a b»|-password|«-x9!»",
            "env|KEY=«v»|PGPASSWORD=«v»|AWS_SECRET_ACCESS_KEY=«/k7Fq2Zp9Lw3Xc8Vb1Nm5»|DB_PASS=«v»|app",
            "app|SECRET_KEY_BASE=«v»|password2=«v»|DB_PASSWORD_PROD=«v»|-Dpwd=«v»|--pin|«4321»",
            "keytool|-storepass|«changeit»|-keypass|«123»|-alias|me",
            "redis-server|--requirepass|«v»|--masterauth|«v»",
            "java|-javaagent:a.jar=user=me,password=«a,b»,port=1|-Dopts=-Dtoken=«v» -Xmx1g",
            "app|--set|db.password=«v»|--conf=spark.ssl.keyPassword=«v»|--db[password]=«v»",
            "aws|configure|set|aws_secret_access_key|«k7Fq2Zp9Lw3Xc8Vb1Nm5»",
            "openssl|rsa|-passin|«pass:v»|-in|a.pem",
        ],
    );
}

#[test]
fn short_options_are_known_by_their_program() {
    assert_masked(
        masked,
        &[
            "/usr/bin/mysql|-uroot|-p«s3 cret!»|shop",
            "mysql|-p|shop",
            "sshpass|-p|«v»|ssh|-p|22|host",
            "curl|-u|«me:v»|--proxy-user=«me:v»|http://host/",
            "redis-cli|-p|6379|-a|«v»|ping",
            "docker|login|-u|me|-p|«v»",
            "sh|-c|mysqldump -p'«a b»' shop > out",
        ],
    );
}

#[test]
fn urls_and_connection_strings_lose_their_credentials() {
    assert_masked(
        masked,
        &[
            "app|postgres://me:«v»@db:5432/shop|redis://:«v»@cache|--url=amqp://me:«p@s/s»@mq/a?b=c@d",
            "app|-Durl=jdbc:mysql://db:3306/shop?user=me&password=«a'b»&ssl=true",
            "app|jdbc:sqlserver://db:1433;user=me;password=«a b»;encrypt=true",
            "app|Server=db;Pwd=«{a;b}»;Uid=me|host=db password=«v» user=me|host=db password = '«a b»'",
            "app|jdbc:oracle:thin:scott/«tiger»@//db:1521/x|me:«v»@tcp(db:3306)/shop|me:«v»@10.0.0.1",
            "git|clone|https://«0f3a9c1b7d2e4f6a8b0c»@host/a.git",
            "app|http://a:«x»@one,http://b:«y»@two|https://h/?sig=«k7Fq2Zp9Lw3Xc8Vb1Nm5»&sv=1",
            "app|https://hooks.slack.com/services/«T0/B0/x»|https://h/a?access_token=«v»",
        ],
    );
}

#[test]
fn scripts_headers_and_documents_lose_only_their_secrets() {
    assert_masked(
        masked,
        &[
            "sh|-c|TOKEN=«v» ./app --password '«a b»' --port 80; echo done",
            "bash|-lc|export API_KEY=\"«a\\\"b c»\" && app --secret «a\\ b» -v",
            "sh|-c|app --token «v»; app '--password=«a b»' \"--token\" \"«v»\" x",
            "sh|-c|app --password '«it'\\''s so»' x",
            "sh|-c|sh -c \"app --token «v»\" && app --token \\\n «v»",
            "curl|-H|Authorization: Bearer «a.b»|-H|X-Api-Key:«v»|-H|Cookie: «a=1; b=2»|-H|Accept: */*",
            "sh|-c|curl -H 'authorization: Basic «bWU6dg==»' -H \"PRIVATE-TOKEN: «v»\" http://h/",
            "app|{\"user\":\"me\",\"password\": \"«a b»\",\"token\":«12345»,\"n\":1}",
            "sh|-c|app \"{\\\"secret\\\":\\\"«v»\\\"}\"",
            "app|-Djaas=Login required username=\"me\" password=\"«v»\";",
            "psql|-c|ALTER USER me PASSWORD '«v»'|-c|CREATE USER me IDENTIFIED BY '«v»'",
        ],
    );
}

#[test]
fn well_known_tokens_are_masked_wherever_they_stand() {
    // Put together here, so that no scanner takes this file for a leak.
    let tail = "k7Fq2Zp9Lw3Xc8Vb1Nm5Rt4Y";
    let starts = ["ghp_", "glpat-", "xoxb-1-", "sk-proj-", "sk_live_", "AIza", "eyJhbGciOi.eyJz."];
    let tokens = starts.map(|start| format!("{start}{tail}"));
    for token in tokens.iter().chain([&format!("AKIA{}", "Q7".repeat(8))]) {
        assert_masked(masked, &[&format!("app|«{token}»|--x=«{token}»|a «{token}» b")]);
    }
    let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} RSA PRIVATE KEY-----"));
    assert_masked(masked, &[&format!("app|{begin}«\n{tail}\n»{end}|x")]);
}

#[test]
fn arguments_that_were_joined_with_spaces_are_masked_too() {
    assert_masked(
        mask_text,
        &[
            "-Ddb.password=«v» -Xmx1g Main --token «v» --port 80",
            "curl -H Authorization: Bearer «v» http://me:«v»@host/",
        ],
    );
}

#[test]
fn ordinary_arguments_stay() {
    assert_masked(
        masked,
        &[
            "java|-cp|lib/token:lib/jjwt-0.11.jar:secret/a.jar|-XX:+UseG1GC|-Xlog:gc:file=gc@a.log|Main",
            "java|-Djavax.net.ssl.keyStore=/etc/a.jks|-Djava.security.auth.login.config=/etc/jaas.conf",
            "app|--password-file|/run/pw|--token-url=https://h/token|--secret-name|db|--key-size|2048",
            "app|--no-password|shop|--password-stdin|x|--password|--verbose|--use-token|y|--token=",
            "app|--max-tokens|100|--tokenizer|bpe|--token-bucket=big|--keyspace|shop|--monkey=see",
            "app|--key|server.key|--private-key=/etc/ssl/id|--auth|trust|--sort-key=name|--author=me",
            "sort|--key=2,3n|-k|2|--bypass|cache|-pass|1|PWD=/home/me|-Dpassword.encoder=bcrypt",
            "docker|run|-p|80:80|-u|1000:1000|-v|secret:/run|app:1@sha256:0f3a9c1b7d2e4f6a8b0c",
            "git|clone|ssh://git@host:22/a|git@host:a/b.git|0f3a9c1b7d2e4f6a8b0c0f3a9c1b7d2e4f6a8b0c",
            "app|http://host:8080/@me?to=a@b.c|http://[::1]:80/a@b|mailto:me@host|npm:a@1.2.3",
            "grep|password|notes|token|sk-learn-is-a-library|npm_config_user_agent=npm|mkdir|-p|a",
            "sh|-c|cat /etc/passwd /run/token > out; mysql -P 3306",
            "",
        ],
    );
}

#[test]
fn text_that_repeats_one_pattern_takes_linear_time() {
    // A search that went over the rest from each repetition would take hours.
    for unit in ["key=", "a://", "-key ", "key=\"", "a:", ",key=1,", "'key'", "key \\", ";key={"] {
        let text = unit.repeat((1 << 19) / unit.len());
        assert!(mask_text(&text).len() <= 2 * text.len(), "{unit}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_command_keeps_its_number_of_arguments(
        words in prop::collection::vec(
            "(password|--token|key|mysql|-p|-c|Cookie|://|[=:;,?&@/{}'\" \\\\é1a]){0,8}", 0..5),
    ) {
        prop_assert_eq!(mask_command(&words).len(), words.len());
    }

    #[test]
    fn no_part_of_a_password_that_is_an_argument_is_left(password in "Z[ -~é]{0,12}Z") {
        for words in [vec!["--password".into(), password.clone()], vec![format!("-Da.secret={password}")]] {
            prop_assert!(!mask_command(&words).concat().contains('Z'), "{:?}", mask_command(&words));
        }
    }
}
