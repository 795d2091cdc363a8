/* The grammar of filters, by recursive descent:
 *
 *     any   = all {"or" all}
 *     all   = unary {"and" unary}
 *     unary = {"not"} ("(" any ")" | test)
 *     test  = name (comparison value | "is" ["not"] "null" | ["not"] "in" "(" value {"," value} ")")
 *
 * Each rule is told whether it stands under an odd number of `not`s, and applies De Morgan's laws as it goes. */
#include "filter/lexer.h"
#include "filter/terms.h"

typedef struct parser {
    lexer lexer;
    filter *filter;
    const znear_filter *source;
    int depth, tests;
    size_t bytes; /* of the expression and of every text parameter used */
} parser;

static znear_status advance(parser *parser) {
    return lexer_next(&parser->lexer);
}

static znear_status blame(const parser *parser, znear_status status) {
    return lexer_blame(&parser->lexer, parser->lexer.token.start, status);
}

static znear_status expected(const parser *parser, const char *what) {
    return blame(parser, FAIL(ZNEAR_EINVAL, "expected %s", what));
}

static znear_status expect(parser *parser, token_kind kind, const char *what) {
    return parser->lexer.token.kind == kind ? advance(parser) : expected(parser, what);
}

INLINE bool at_keyword(const parser *parser, const char *keyword) {
    const token *token = &parser->lexer.token;
    if (token->kind != TOKEN_WORD || token->text.size != strlen(keyword)) return false;
    for (size_t i = 0; i < token->text.size; i++)
        if ((token->text.bytes[i] | 0x20) != keyword[i]) return false;
    return true;
}

static znear_status skip_nots(parser *parser, bool *negated) {
    for (; at_keyword(parser, "not"); *negated = !*negated) TRY(advance(parser));
    return ZNEAR_OK;
}

static znear_status push_join(parser *parser, bool conjunction) {
    return conjunction ? terms_push_and(parser->filter) : terms_push(parser->filter, (term){.kind = TERM_OR});
}

static znear_status count_test(parser *parser) {
    if (++parser->tests <= ZNEAR_MAX_FILTER_TESTS) return ZNEAR_OK;
    return FAIL(ZNEAR_ELIMIT, "a filter has at most %d tests", ZNEAR_MAX_FILTER_TESTS);
}

static znear_status count_bytes(parser *parser, size_t bytes) {
    if (bytes > ZNEAR_MAX_FILTER_BYTES - parser->bytes)
        return FAIL(ZNEAR_ELIMIT, "a filter has at most %d bytes, text parameters included", ZNEAR_MAX_FILTER_BYTES);
    parser->bytes += bytes;
    return ZNEAR_OK;
}

static znear_status read_parameter(parser *parser, operand *value) {
    long double number = parser->lexer.token.number;
    size_t given = parser->source->parameter_count;
    if (number < 1 || number > given)
        return blame(parser, FAIL(ZNEAR_EINVAL, "no such parameter: they count from $1, and %zu were given", given));
    const znear_value *bound = &parser->source->parameters[(size_t)number - 1];
    switch (bound->type) {
    case ZNEAR_INT: *value = (operand){.kind = OPERAND_NUMBER, .number = bound->integer}; return ZNEAR_OK;
    case ZNEAR_DOUBLE:
        *value = (operand){.kind = OPERAND_NUMBER, .number = bound->real};
        return isnan(bound->real) ? blame(parser, FAIL(ZNEAR_EINVAL, "this parameter is NaN")) : ZNEAR_OK;
    case ZNEAR_TEXT:
        *value = (operand){.kind = OPERAND_TEXT, .text = bound->text};
        return count_bytes(parser, bound->text.size);
    default: *value = (operand){.kind = OPERAND_NULL}; return ZNEAR_OK;
    }
}

static znear_status parse_value(parser *parser, int column, int accepted) {
    const token *token = &parser->lexer.token;
    const schema *schema = parser->filter->schema;
    operand value = {OPERAND_NULL};
    switch (token->kind) {
    case TOKEN_NUMBER: value = (operand){.kind = OPERAND_NUMBER, .number = token->number}; break;
    case TOKEN_TEXT: value = (operand){.kind = OPERAND_TEXT, .text = token->text}; break;
    case TOKEN_PARAMETER: TRY(read_parameter(parser, &value)); break;
    default:
        return expected(parser, at_keyword(parser, "null") ? "a value; write `is null` to test for absence"
                                                           : "a number, 'text' in single quotes, or a parameter");
    }
    bool text = column_is_text(schema, column);
    if (value.kind != OPERAND_NULL && text != (value.kind == OPERAND_TEXT))
        return blame(parser, FAIL(ZNEAR_EINVAL, "'%s' is %s, and cannot be compared with %s",
                                  column == ID_COLUMN ? "id" : schema->fields[column].name.bytes,
                                  text ? "text" : "a number", text ? "a number" : "text"));
    TRY(count_test(parser));
    TRY(terms_push_comparison(parser->filter, column, accepted, &value));
    return advance(parser);
}

static znear_status parse_is_null(parser *parser, int column, bool negated) {
    TRY(advance(parser));
    TRY(skip_nots(parser, &negated));
    if (!at_keyword(parser, "null")) return expected(parser, "`null`");
    TRY(count_test(parser));
    TRY(terms_push(parser->filter, (term){.kind = TERM_ABSENT, .column = column, .negated = negated}));
    return advance(parser);
}

static znear_status parse_list(parser *parser, int column, bool negated) {
    int accepted = negated ? COMPARES_LESS | COMPARES_GREATER : COMPARES_EQUAL;
    TRY(advance(parser));
    TRY(expect(parser, TOKEN_OPEN, "`(` and a list of values"));
    TRY(parse_value(parser, column, accepted));
    while (parser->lexer.token.kind == TOKEN_COMMA) {
        TRY(advance(parser));
        TRY(parse_value(parser, column, accepted));
        TRY(push_join(parser, negated));
    }
    return expect(parser, TOKEN_CLOSE, "`,` or `)`");
}

static znear_status parse_test(parser *parser, bool negated) {
    const token *token = &parser->lexer.token;
    if (token->kind != TOKEN_WORD && token->kind != TOKEN_QUOTED_NAME) return expected(parser, "a field's name");
    int column = ID_COLUMN;
    if (!text_equal(token->text, znear_text_of("id")) &&
        schema_require(parser->filter->schema, token->text, &column) != ZNEAR_OK)
        return blame(parser, ZNEAR_EINVAL);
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

static znear_status parse_any(parser *parser, bool negated);

static znear_status parse_unary(parser *parser, bool negated) {
    TRY(skip_nots(parser, &negated));
    if (parser->lexer.token.kind != TOKEN_OPEN) return parse_test(parser, negated);
    if (++parser->depth > ZNEAR_MAX_FILTER_DEPTH)
        return FAIL(ZNEAR_ELIMIT, "a filter nests at most %d brackets deep", ZNEAR_MAX_FILTER_DEPTH);
    TRY(advance(parser));
    TRY(parse_any(parser, negated));
    parser->depth--;
    return expect(parser, TOKEN_CLOSE, "`and`, `or` or `)`");
}

static znear_status parse_all(parser *parser, bool negated) {
    TRY(parse_unary(parser, negated));
    while (at_keyword(parser, "and")) {
        TRY(advance(parser));
        TRY(parse_unary(parser, negated));
        TRY(push_join(parser, !negated));
    }
    return ZNEAR_OK;
}

static znear_status parse_any(parser *parser, bool negated) {
    TRY(parse_all(parser, negated));
    while (at_keyword(parser, "or")) {
        TRY(advance(parser));
        TRY(parse_all(parser, negated));
        TRY(push_join(parser, negated));
    }
    return ZNEAR_OK;
}

static znear_status parse_whole(parser *parser) {
    TRY(count_bytes(parser, parser->source->expression.size));
    if (!text_is_utf8(parser->source->expression)) return FAIL(ZNEAR_EINVAL, "the filter is not UTF-8");
    TRY(advance(parser));
    TRY(parse_any(parser, false));
    return parser->lexer.token.kind == TOKEN_END ? ZNEAR_OK : expected(parser, "`and`, `or` or the end");
}

znear_status filter_compile(filter *filter, const schema *schema, const struct kernels *kernels,
                            const znear_filter *source) {
    *filter = (struct filter){.schema = schema, .kernels = kernels};
    if (source->expression.size == 0) return ZNEAR_OK;
    parser parser = {.lexer.source = source->expression, .filter = filter, .source = source};
    znear_status status = parse_whole(&parser);
    free(parser.lexer.scratch.data);
    return status;
}
