/* The grammar of filters, by recursive descent:
 *
 *     any   = all {"or" all}
 *     all   = unary {"and" unary}
 *     unary = {"not"} ("(" any ")" | test)
 *     test  = name (comparison value | "is" ["not"] "null" | ["not"] "in" list)
 *     list  = "(" value {"," value} ")" | parameter
 *     value = number | text | "true" | "false" | parameter
 *
 * A value is never a name, so a field may be called `true`.
 *
 * Each rule is told whether it stands under an odd number of `not`s, and applies De Morgan's laws as it goes. */
#include "filter/expression.h"
#include "filter/lexer.h"

typedef struct filter_parser {
    lexer lexer;
    expression *parsed;
    const filter_scope *scope;
    int depth, tests;
} filter_parser;

static znear_status advance(filter_parser *parser) {
    return lexer_next(&parser->lexer);
}

static znear_status locate(const filter_parser *parser, znear_status status) {
    return lexer_locate_error(&parser->lexer, parser->lexer.token.start, status);
}

static znear_status expected(const filter_parser *parser, const char *what) {
    return locate(parser, FAIL(ZNEAR_EINVAL, "expected %s", what));
}

static znear_status expect(filter_parser *parser, token_kind kind, const char *what) {
    return parser->lexer.token.kind == kind ? advance(parser) : expected(parser, what);
}

INLINE bool at_keyword(const filter_parser *parser, const char *keyword) {
    const token *token = &parser->lexer.token;
    if (token->kind != TOKEN_WORD || token->text.size != strlen(keyword)) return false;
    for (size_t i = 0; i < token->text.size; i++)
        if ((token->text.bytes[i] | 0x20) != keyword[i]) return false;
    return true;
}

static znear_status skip_nots(filter_parser *parser, bool *negated) {
    for (; at_keyword(parser, "not"); *negated = !*negated) TRY(advance(parser));
    return ZNEAR_OK;
}

static znear_status push(filter_parser *parser, step added) {
    expression *parsed = parser->parsed;
    TRY(buffer_reserve(&parsed->steps, MAX(parsed->count + 1, 6), sizeof added));
    ((step *)parsed->steps.data)[parsed->count++] = added;
    return ZNEAR_OK;
}

static znear_status push_join(filter_parser *parser, bool conjunction) {
    return push(parser, (step){.kind = conjunction ? STEP_AND : STEP_OR});
}

/* The test ends with the current token. */
static znear_status push_test(filter_parser *parser, step test) {
    if (++parser->tests > ZNEAR_MAX_FILTER_TESTS)
        return FAIL(ZNEAR_ELIMIT, "a filter has at most %d tests", ZNEAR_MAX_FILTER_TESTS);
    const token *token = &parser->lexer.token;
    test.start = token->start;
    if (token->kind == TOKEN_PARAMETER) {
        size_t given = parser->parsed->parameter_count;
        if (token->number < 1 || token->number > given)
            return locate(parser,
                          FAIL(ZNEAR_EINVAL, "no such parameter: they count from $1, and %zu were given", given));
        test.parameter = (size_t)token->number;
    }
    TRY(push(parser, test));
    if (token->kind == TOKEN_TEXT) { /* The token's own text does not last. */
        char *copy = znear_malloc(token->text.size + 1);
        if (copy == NULL) return FAIL_MEMORY();
        if (token->text.size > 0) memcpy(copy, token->text.bytes, token->text.size);
        ((step *)parser->parsed->steps.data)[parser->parsed->count - 1].literal.text =
            (znear_text){copy, token->text.size};
    }
    return advance(parser);
}

static znear_status parse_value(filter_parser *parser, int column, int accepted) {
    const token *token = &parser->lexer.token;
    step test = {STEP_COMPARISON, column, accepted};
    bool is_true = at_keyword(parser, "true");
    bool is_boolean = is_true || at_keyword(parser, "false");
    if (is_boolean || token->kind == TOKEN_NUMBER || token->kind == TOKEN_TEXT) {
        if (check_comparable(parser->scope, column, token->kind == TOKEN_TEXT) != ZNEAR_OK)
            return locate(parser, ZNEAR_EINVAL);
        long double number = is_boolean ? is_true : token->number;
        test.literal = token->kind == TOKEN_TEXT ? (operand){OPERAND_TEXT} : (operand){OPERAND_NUMBER, number};
    } else if (token->kind != TOKEN_PARAMETER) {
        return expected(parser, at_keyword(parser, "null") ? "a value; write `is null` to test for absence"
                                                           : "a number, 'text' in single quotes, or a parameter");
    }
    return push_test(parser, test);
}

static znear_status parse_is_null(filter_parser *parser, int column, bool negated) {
    TRY(advance(parser));
    TRY(skip_nots(parser, &negated));
    if (!at_keyword(parser, "null")) return expected(parser, "`null`");
    return push_test(parser, (step){STEP_ABSENT, column, .negated = negated});
}

static znear_status parse_list(filter_parser *parser, int column, bool negated) {
    int accepted = negated ? COMPARES_LESS | COMPARES_GREATER : COMPARES_EQUAL;
    TRY(advance(parser));
    if (parser->lexer.token.kind == TOKEN_PARAMETER)
        return push_test(parser, (step){STEP_IN_LIST, column, .negated = negated});
    TRY(expect(parser, TOKEN_OPEN, "`(` and a list of values, or a parameter"));
    TRY(parse_value(parser, column, accepted));
    while (parser->lexer.token.kind == TOKEN_COMMA) {
        TRY(advance(parser));
        TRY(parse_value(parser, column, accepted));
        TRY(push_join(parser, negated));
    }
    return expect(parser, TOKEN_CLOSE, "`,` or `)`");
}

static znear_status parse_test(filter_parser *parser, bool negated) {
    const token *token = &parser->lexer.token;
    if (token->kind != TOKEN_WORD && token->kind != TOKEN_QUOTED_NAME) return expected(parser, "a field's name");
    int column = ID_COLUMN;
    if (!text_equal(token->text, znear_text_of("id")) &&
        field_require(parser->scope->fields, token->text, &column) != ZNEAR_OK)
        return locate(parser, ZNEAR_EINVAL);
    TRY(advance(parser));

    if (token->kind == TOKEN_COMPARISON) {
        int accepted = negated ? token->accepted ^ COMPARES_ANY : token->accepted;
        TRY(advance(parser));
        return parse_value(parser, column, accepted);
    }
    if (at_keyword(parser, "is")) return parse_is_null(parser, column, negated);
    TRY(skip_nots(parser, &negated));
    return at_keyword(parser, "in") ? parse_list(parser, column, negated)
                                    : expected(parser, "a comparison, `in` or `is`");
}

static znear_status parse_any(filter_parser *parser, bool negated);

static znear_status parse_unary(filter_parser *parser, bool negated) {
    TRY(skip_nots(parser, &negated));
    if (parser->lexer.token.kind != TOKEN_OPEN) return parse_test(parser, negated);
    if (++parser->depth > ZNEAR_MAX_FILTER_DEPTH)
        return FAIL(ZNEAR_ELIMIT, "a filter nests at most %d brackets deep", ZNEAR_MAX_FILTER_DEPTH);
    TRY(advance(parser));
    TRY(parse_any(parser, negated));
    parser->depth--;
    return expect(parser, TOKEN_CLOSE, "`and`, `or` or `)`");
}

static znear_status parse_all(filter_parser *parser, bool negated) {
    TRY(parse_unary(parser, negated));
    while (at_keyword(parser, "and")) {
        TRY(advance(parser));
        TRY(parse_unary(parser, negated));
        TRY(push_join(parser, !negated));
    }
    return ZNEAR_OK;
}

static znear_status parse_any(filter_parser *parser, bool negated) {
    TRY(parse_all(parser, negated));
    while (at_keyword(parser, "or")) {
        TRY(advance(parser));
        TRY(parse_all(parser, negated));
        TRY(push_join(parser, negated));
    }
    return ZNEAR_OK;
}

static znear_status parse_whole(filter_parser *parser) {
    if (parser->lexer.source.size > ZNEAR_MAX_FILTER_BYTES) return FAIL_FILTER_BYTES();
    if (!text_is_utf8(parser->lexer.source)) return FAIL(ZNEAR_EINVAL, "the filter is not UTF-8");
    TRY(advance(parser));
    TRY(parse_any(parser, false));
    return parser->lexer.token.kind == TOKEN_END ? ZNEAR_OK : expected(parser, "`and`, `or` or the end");
}

znear_status expression_parse(expression *parsed, const filter_scope *scope, const znear_filter *source) {
    *parsed = (expression){source->expression, source->parameter_count};
    filter_parser parser = {.lexer.source = source->expression, .parsed = parsed, .scope = scope};
    znear_status status = parse_whole(&parser);
    znear_free(parser.lexer.scratch.data);
    return status;
}

void expression_destroy(expression *parsed) {
    for (int i = 0; i < parsed->count; i++) znear_free((char *)((step *)parsed->steps.data)[i].literal.text.bytes);
    znear_free(parsed->steps.data);
}
