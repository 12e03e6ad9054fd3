#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "unit.h"
#include "workspace/secrets/mask.h"

#define RANDOM "q7Zp2Lx9Vb4Tn8Kd3Rw6Hs1M"
#define PEM "-----BEGIN RSA PRIVATE KEY-----\nbWFkZS11cA==\n-----END RSA PRIVATE KEY-----"

#define ENV SECRET_FILE_ENV
#define INI SECRET_FILE_INI
#define NETRC SECRET_FILE_NETRC
#define GIT SECRET_FILE_GIT

static const struct known_secrets no_secrets;
static const struct strv no_placeholders;

static char *without_marks(const char *marked)
{
    char *text = xstrdup(marked), *end = text;

    for (; *marked; marked++)
        if (*marked != '<' && *marked != '>')
            *end++ = *marked;
    *end = '\0';
    return text;
}

/* What stands between < and > must be replaced, nothing else may be, and all must come back. */
static void assert_masks(enum secret_file syntax, const char *marked)
{
    AUTO_FREE char *text = without_marks(marked);
    AUTO_FREE char *masked = mask_text(syntax, ".env", text, &no_secrets) ?: xstrdup(text);
    const char *at = masked;

    for (const char *wanted = marked; *wanted; wanted++)
        if (*wanted == '<' && (syntax == GIT || text_after(at, PLACEHOLDER_PREFIX))) {
            at += text_after(at, PLACEHOLDER_PREFIX) ? strlen(PLACEHOLDER_PREFIX) + 24 : 0;
            wanted = strchr(wanted, '>');
        } else if (*at++ != *wanted)
            fail_msg("'%s' became '%s'", marked, masked);
    assert_string_equal(at, "");
    assert_made(
        unmask_text(&(struct unmasking){syntax, masked, text, true, &no_placeholders}, masked),
        text);
}

TEST(secrets_are_known_by_their_keys)
{
    static const char *const cases[] = {
        "API_KEY=<a>\nPGPASSWORD=<123456>\nDB_PASS_PROD=</a>\nclientSecret=<a b>\nX_AUTH=<a:b>",
        "SECRET_KEY_BASE=<a>\nLDAP_BINDPW=<a>\nPASSWORD=<$2b$10$a>\nPASSWORD=<$ecret>",
        "PORT=80\nTOKEN_URL=https://a.example.com/t\nKEY_FILE=a\nAUTH_MODE=a\nKEYBOARD=us",
        "MAX_TOKEN=4096\nUSE_TOKEN=true\nSSH_KEY=~/.ssh/a\nTOKEN=\nTOKEN=''\nPASSWORD=null",
        "SORT_KEY=name\nSSL_KEY=certs/dev.key\nPASSWORD_HASHER=argon2\nCACHE_KEY=<" RANDOM ">",
        "A_KEY=${B}\nA_KEY=$B_KEY\nA_KEY=\"$(pass show a)\"\nPUBLIC_KEY=" RANDOM,
        "AWS_ACCESS_KEY_ID=" RANDOM "\nCOMMIT=0a1b2c3d4e5f0a1b2c3d4e5f0a1b2c3d4e5f0a1b",
    };

    for (size_t i = 0; i < COUNT(cases); i++)
        assert_masks(ENV, cases[i]);
}

TEST(secrets_are_known_by_their_shapes)
{
    static const char *const cases[] = {
        "A=<" RANDOM ">\nB_ID=<ghp_aaaaaaaaaaaaaaaaaaaa>\nC=a,<" RANDOM ">\n# was <" RANDOM ">",
        "A=pg://u:<p>@h/d\nB=redis://:<p@ss>@h:1\nC=pg://u:<a/b#c>@h/d\nD=pg://u@h:5/a@b",
        "A=https://<" RANDOM ">@h/1\nB=https://h/hook/<" RANDOM ">?api_key=<a>&b=c",
        "A=a://u:<p>@h,a://u:<q>@i\nB=pg://u:${P}@h\nC=Server=h;Password=<p>;User=u",
        "A='{\"password\": \"<p>\", \"b\": \"c\"}'\nB=Bearer <" RANDOM ">\nC=Basic plan",
        "DSN=\"app:<p>@tcp(db:3306)/app\"\nIMAGE=a:1@sha256:ab\nTO=mailto:a@example.com",
        "MODEL=some-long-model-name-4-5-20250101\nCLASS=AbstractSingletonProxyFactoryBean2",
    };

    for (size_t i = 0; i < COUNT(cases); i++)
        assert_masks(ENV, cases[i]);
}

TEST(files_are_read_as_people_save_them)
{
    static const char *const cases[] = {
        "\xef\xbb\xbfKEY=<a>\r\nB=1\r\nKEY=<c>\rKEY=<d>",
        "export KEY=<a>\n  export\tKEY = <b>  \nKEY: <c>\nset KEY=<d>",
        "KEY=\"<a \\\" b>\" # c\nKEY='<a#b>'\nKEY=<a#b> # c\nKEY=<\"a\"b>\nKEY=<\"open>\nB=1",
        "KEY=\"<" PEM ">\"\nKEY=<" PEM ">\nB=1\n<" PEM ">\n",
        "export KEY=<a>; export PORT=80\nexport KEY=<b> MODE=dev API_KEY=<c>\nKEY=<d MODE=e>",
        "#KEY=<a>\n## export KEY=\"<b>\"\n# Password: ask the team\n# it's KEY=<c>",
    };

    for (size_t i = 0; i < COUNT(cases); i++)
        assert_masks(ENV, cases[i]);
    assert_masks(INI, "//h/:_authToken=<a>\n_auth=<b>\nalways-auth=true\n;_password=<c>\n");
    assert_masks(INI, "[a]\nusername = __token__\npassword: <a #b>\n[b]\npassword =\n  <c>\n");
    assert_masks(NETRC, "machine h login password password <a>\nmachine i\n\tpassword \"<b c>\"\n"
                        "# machine j password <d>\ndefault login <" RANDOM "> account <e>");
    assert_masks(
        GIT, "[remote \"a\"]\n\turl = https://<u:p@>h/a\n\turl = git@h:a\n\turl = ssh://u@h\n"
             "[url \"https://<" RANDOM "@>h/\"] insteadOf = a:\n[http]\n\textraHeader = <A: b>\n"
             "[http]\n\tproxy = u:<p>@h:80\n[user]\n\tsigningkey = A\n[github]\n\ttoken = <a>\n"
             "[branch \"" RANDOM "\"]\n\tmerge = refs/heads/" RANDOM "\n");
}

TEST(a_placeholder_says_nothing_of_its_value)
{
    AUTO_FREE char *one = mask_text(SECRET_FILE_ENV, "a", "KEY=one", &no_secrets);
    AUTO_FREE char *elsewhere = mask_text(SECRET_FILE_ENV, "b", "KEY=one", &no_secrets);

    assert_made(mask_text(SECRET_FILE_ENV, "a", "KEY=another", &no_secrets), one);
    assert_string_not_equal(one, elsewhere);
    assert_null(mask_text(SECRET_FILE_ENV, "a", one, &no_secrets));
}

TEST(a_value_comes_back_only_to_its_own_place)
{
    static const struct {
        enum secret_file syntax;
        bool comes_back;
        const char *yours, *before, *after; /* the last two stand around the placeholder */
    } cases[] = {
        {ENV, true, "KEY=real", "A=1\n# export KEY='", "'"},
        {ENV, false, "KEY=real", "OTHER_KEY=", ""},
        {ENV, false, "KEY=real", "KEY=", "@h"},
        {ENV, false, "KEY=real", "A=\"\nKEY=", "\n\""},
        {ENV, true, "A=pg://u:real@h/a", "A=pg+new://v:", "@h/b"},
        {ENV, false, "A=pg://u:real@h/a", "A=pg://u:", "@h.example.com/a"},
        {ENV, false, "A=pg://u:real@h/a", "A=pg://u:", "@h@i/a"},
        {ENV, false, "A=pg://u:real@h/a", "A=i/pg://u:", "@h/a"},
        {ENV, false, "A=https://u:real@h", "A=http://u:", "@h"},
        {ENV, false, "A=https://h/?token=real", "A=https://i/?token=", ""},
        {ENV, false, "A=Server=h;Password=real", "A=Server=i;Password=", ""},
        {ENV, false, "A=b;token=real", "A=b;token ", ""},
        {ENV, false, "KEY='a\nreal'", "# KEY='", "'"},
        {INI, false, "[a]\npassword=real", "[b]\npassword=", ""},
        {INI, false, "//h/:_authToken=real", "//i/:_authToken=", ""},
        {NETRC, true, "machine h password real", "machine i\nmachine h\n password ", ""},
        {NETRC, false, "machine h password real", "machine i\n# machine h\npassword ", ""},
        {NETRC, false, "machine h password real", "machine i login machine h password ", ""},
        {GIT, true, "[a]\nurl = https://u:real@h/a", "[a]\nurl = https://h/b", NULL},
        {GIT, false, "[a]\nurl = https://u:real@h/a", "[a]\nurl = https://h\"\".i/a", NULL},
        {GIT, false, "[a]\nurl = https://u:real@h", "[a]\nurl = https://h\\\n.i", NULL},
        {GIT, false, "[a]\nurl = https://u:real@h/a", "[b]\nurl = https://h/a", NULL},
        {GIT, false, "[http \"https://h\"]\nextraheader = real", "[http]\nextraheader = ", NULL},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *given = mask_text(cases[i].syntax, "a", cases[i].yours, &no_secrets);
        struct unmasking file = {cases[i].syntax, given, cases[i].yours, true, &no_placeholders};
        AUTO_FREE char *edited =
            xformat("%s%.42s%s", cases[i].before, strstr(given, PLACEHOLDER_PREFIX) ?: "",
                    cases[i].after ?: "");
        AUTO_FREE char *result = unmask_text(&file, edited);
        AUTO_LOSSES struct unmask_losses losses = {0};

        unmask_check(&file, result, &losses);
        if (!strstr(result, "real") == cases[i].comes_back ||
            !(cases[i].after ? losses.misplaced : losses.replaced).count != cases[i].comes_back)
            fail_msg("'%s' became '%s'", edited, result);
    }
}

TEST(files_are_known_by_name_and_content)
{
    assert_int_equal(secret_file_of("a/.env.production.local", 9, false), ENV);
    assert_int_equal(secret_file_of(".envs/.local/.django", 9, false), ENV);
    assert_int_equal(secret_file_of("config", 99, true), GIT);
    assert_int_equal(secret_file_of(".env", 99, true), ENV); /* a box can make HEAD and objects */
    assert_int_equal(secret_file_of("config/master.key", 32, false), SECRET_FILE_KEY);
    assert_int_equal(secret_file_of("a/id_rsa", 99, false), SECRET_FILE_MAYBE_KEY);
    assert_int_equal(secret_file_of("id_ed25519_example.com", 99, false), SECRET_FILE_MAYBE_KEY);
    assert_int_equal(secret_file_of("server.key.old", 99, false), SECRET_FILE_MAYBE_KEY);
    assert_int_equal(secret_file_of(".npmrc.bak", 9, false), INI);
    assert_int_equal(secret_file_of("#.env#", 9, false), ENV);
    assert_int_equal(secret_file_of("prod.env~", 9, false), ENV);
    assert_int_equal(secret_file_of(".environment.ts", 99, false), SECRET_FILE_NONE);
    assert_int_equal(secret_file_of("node_modules/a/.env", 99, false), SECRET_FILE_NONE);
    assert_true(holds_key(PEM, strlen(PEM)));

    const char *code = "grep -q -- '-----BEGIN RSA PRIVATE KEY-----' file";
    assert_false(holds_key(code, strlen(code)));
}

TEST(only_plain_words_and_short_numbers_are_too_weak)
{
    assert_true(is_ordinary_word("postgres") && is_ordinary_word("Secret"));
    assert_true(is_ordinary_word("123456"));
    assert_false(is_ordinary_word("hunter22") || is_ordinary_word("qZpLxVbT"));
    assert_false(is_ordinary_word("correcthorsebatterystaple"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(secrets_are_known_by_their_keys),
        cmocka_unit_test(secrets_are_known_by_their_shapes),
        cmocka_unit_test(files_are_read_as_people_save_them),
        cmocka_unit_test(a_placeholder_says_nothing_of_its_value),
        cmocka_unit_test(a_value_comes_back_only_to_its_own_place),
        cmocka_unit_test(files_are_known_by_name_and_content),
        cmocka_unit_test(only_plain_words_and_short_numbers_are_too_weak),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
