/* The text of the objects that have a flat shape: the properties that it names, in order, and then
 * any others. It is built from the end, for each count of properties so far and each set of wants
 * (ATOM_SOME_KEY) that are still to be met. */
#include "base/util.h"
#include "grammar/schema/shape.h"

enum { MAX_WANTS = 8, MAX_KINDS = 256 };

/* Keys that are not named, and that the shape's atoms treat alike. */
struct kind {
    term keys;
    formula value;
    unsigned wants; /* bits: those that such a key could meet */
};

struct object {
    struct compiler *c;
    uint32_t shape;
    struct range counts;
    member_array members;
    ARRAY(struct kind) kinds;
    struct atom wants[MAX_WANTS];
    unsigned n_wants;
    bool has_patterns;
    uint32_t n_counts; /* the counts that are told apart; the last stands for all above it */
};

/* A property's text starts after its opening quote, so that all that may come next share one. */
static term quote_text(struct compiler *c, term properties)
{
    return term_cat(c->terms, term_char(c->terms, '"'), properties);
}

static term comma_text(struct compiler *c, term properties)
{
    return mark_text(c, ',', quote_text(c, properties));
}

static term property_text(struct compiler *c, term key, formula value)
{
    term rest = mark_text(c, ':', member_text(c, value));
    return term_cat(c->terms, key, term_cat(c->terms, c->blanks, rest));
}

static formula with_wants(const struct object *o, formula value, unsigned wants)
{
    for (unsigned i = 0; i < o->n_wants; i++)
        if (wants >> i & 1) value = formula_and(o->c, value, o->wants[i].schema);
    return value;
}

/* ---- Other keys -------------------------------------------------------------------------- */

/* Splits each kind into the keys that the atom matches and those that it does not. */
static void split_kinds(struct object *o, struct atom atom, unsigned want)
{
    struct compiler *c = o->c;
    term others = term_not(c->terms, atom.subject);
    size_t n = o->kinds.n, kept = 0;
    for (size_t i = 0; i < n; i++) {
        struct kind inside = o->kinds.at[i];
        inside.keys = term_and(c->terms, inside.keys, atom.subject);
        if (inside.keys == NOTHING) continue;
        o->kinds.at[i].keys = term_and(c->terms, o->kinds.at[i].keys, others);
        inside.wants |= want;
        if (!want) inside.value = formula_and(c, inside.value, atom.schema);
        if (want || atom.schema != NEVER) (void)PUSH(c->budget, o->kinds, inside);
    }
    for (size_t i = 0; i < o->kinds.n; i++)
        if (o->kinds.at[i].keys != NOTHING) o->kinds.at[kept++] = o->kinds.at[i];
    o->kinds.n = kept;
    o->has_patterns |= atom.subject != ANY_TEXT;
}

/* Whether each key that could be there and meet `want` would meet `other` too. */
static bool implies(const struct object *o, struct atom want, struct atom other)
{
    struct compiler *c = o->c;
    if (other.schema != ALWAYS || (o->kinds.n > 0 && other.subject != ANY_TEXT)) return false;
    for (size_t i = 0; i < o->members.n && budget_spend(c->budget, 16); i++) {
        struct member member = o->members.at[i];
        if (atom_matches_name(c, want, member.name) && !atom_matches_name(c, other, member.name) &&
            !formula_is_empty(c, member.value))
            return false;
    }
    return true;
}

/* A `oneOf` of closed objects gives a want for each other branch, and most are met anyway. */
static bool is_met_anyway(const struct object *o, struct atom want)
{
    for (size_t i = 0; i < o->members.n && want.schema == ALWAYS; i++)
        if (o->members.at[i].required && atom_matches_name(o->c, want, o->members.at[i].name))
            return true;
    for (unsigned i = 0; i < o->n_wants; i++)
        if (implies(o, o->wants[i], want)) return true;
    return false;
}

static void read_atom(struct object *o, struct atom atom)
{
    bool is_want = atom.kind == ATOM_SOME_KEY;
    if (is_want ? is_met_anyway(o, atom) : atom.schema == ALWAYS) return;
    if (o->kinds.n > MAX_KINDS / 2 || (is_want && o->n_wants == MAX_WANTS)) {
        refuse(o->c, BOUGH_EUNSUPPORTED, atom.where,
               "too many patterns and negations apply to the keys of one object");
        return;
    }
    split_kinds(o, atom, is_want ? 1U << o->n_wants : 0);
    if (is_want) o->wants[o->n_wants++] = atom;
    if (is_want && atom.schema != ALWAYS && o->kinds.n > 0) o->c->narrowed = atom.where;
}

/* Whether the shape lists properties, and neither speaks of other keys nor could need any. */
static bool only_lists(const struct compiler *c, uint32_t shape)
{
    bool lists = false;
    for (size_t i = 0; i < shape_length(c, shape); i++) {
        struct atom atom = shape_atom(c, shape, i);
        if (atom.kind == ATOM_EVERY_KEY || atom.kind == ATOM_SOME_KEY || atom.kind == ATOM_MIN)
            return false;
        lists |= atom.flags & ATOM_PLACES;
    }
    return lists;
}

static void find_kinds(struct object *o)
{
    struct compiler *c = o->c;
    if (c->closed && only_lists(c, o->shape)) return;
    (void)PUSH(c->budget, o->kinds, (struct kind){.keys = ANY_TEXT});
    /* Those that forbid keys go first, so that the rest have little to split; wants go last. */
    for (int turn = 0; turn < 3; turn++) {
        for (size_t i = 0; i < shape_length(c, o->shape) && !failed(c); i++) {
            struct atom atom = shape_atom(c, o->shape, i);
            if (atom.kind == ATOM_SOME_KEY
                    ? turn == 2
                    : atom.kind == ATOM_EVERY_KEY && turn == (atom.schema != NEVER))
                read_atom(o, atom);
        }
    }
    for (size_t i = 0; i < o->kinds.n; i++) {
        term named = NOTHING, *keys = &o->kinds.at[i].keys;
        for (size_t j = 0; j < o->members.n; j++) {
            const struct name *name = &c->names.at[o->members.at[j].name];
            if (term_matches(c->terms, *keys, name->text, name->n_bytes))
                named = term_alt(c->terms, term_text(c->terms, name->text, name->n_bytes, EMPTY),
                                 named);
        }
        *keys = term_and(c->terms, *keys, term_not(c->terms, named));
    }
}

/* A key may come twice, and then the last value counts. So the wants that were still open after the
 * named properties, `binding`, are enforced on every key that could meet them. */
static term other_text(const struct object *o, struct kind kind, unsigned binding)
{
    term key = term_quoted(o->c->terms, kind.keys, o->has_patterns ? ESCAPES_NEEDED : ESCAPES_ANY);
    return property_text(o->c, key, with_wants(o, kind.value, kind.wants & binding));
}

static term any_other_text(const struct object *o, unsigned binding)
{
    term any = NOTHING;
    for (size_t i = 0; i < o->kinds.n; i++)
        any = term_alt(o->c->terms, other_text(o, o->kinds.at[i], binding), any);
    return any;
}

/* What follows the other key that made `count` and met the last want. Those that follow do not
 * count toward the minimum, since they may repeat it. */
static term last_others_text(const struct object *o, uint32_t count, unsigned binding)
{
    struct terms *terms = o->c->terms;
    if (count < o->counts.low) return NOTHING;
    term more = comma_text(o->c, any_other_text(o, binding));
    uint32_t room = o->counts.high == UNBOUNDED ? UNBOUNDED : o->counts.high - count;
    return term_cat(terms, term_repeat(terms, more, 0, room), term_char(terms, '}'));
}

/* One or more other keys, those that meet the open wants first. */
static term others_text(const struct object *o, uint32_t count, unsigned open, unsigned binding)
{
    struct terms *terms = o->c->terms;
    if (count >= o->counts.high) return NOTHING;
    if (!open)
        return term_cat(terms, any_other_text(o, binding), last_others_text(o, count + 1, binding));
    term text = NOTHING;
    for (size_t i = 0; i < o->kinds.n && !failed(o->c); i++) {
        struct kind kind = o->kinds.at[i];
        if (!(kind.wants & open)) continue;
        unsigned left = open & ~kind.wants;
        term rest = left ? comma_text(o->c, others_text(o, count + 1, left, binding))
                         : last_others_text(o, count + 1, binding);
        text = term_alt(terms, term_cat(terms, other_text(o, kind, binding), rest), text);
    }
    return text;
}

/* ---- Named properties -------------------------------------------------------------------- */

/* The texts of one or more properties and the closing brace, from some member on. */
struct row {
    term *texts;    /* [n_counts, 2^n_wants] */
    bool can_close; /* none of those members is required */
};

static term after_property(const struct object *o, struct row next, uint32_t count, unsigned open)
{
    count = MIN(count, o->n_counts - 1);
    return after_member_text(o->c, next.can_close && !open && count >= o->counts.low, '}',
                             quote_text(o->c, next.texts[(size_t)count << o->n_wants | open]));
}

/* Turns the row after a member into the row before it. An entry needs only those at higher counts
 * and fewer wants, so this order lets it be done in place. */
static void add_member(const struct object *o, struct member member, uint32_t n_before,
                       struct row *row)
{
    struct compiler *c = o->c;
    const struct name name = c->names.at[member.name];
    term key =
        term_quoted(c->terms, term_text(c->terms, name.text, name.n_bytes, EMPTY), ESCAPES_NEEDED);
    unsigned can_meet = 0, always_meets = 0;
    for (unsigned i = 0; i < o->n_wants; i++) {
        if (!atom_matches_name(c, o->wants[i], member.name)) continue;
        *(o->wants[i].schema == ALWAYS ? &always_meets : &can_meet) |= 1U << i;
    }
    for (uint32_t count = 0; count < o->n_counts && count <= n_before && !failed(c); count++) {
        for (unsigned open = 1U << o->n_wants; open-- > 0;) {
            term *entry = &row->texts[(size_t)count << o->n_wants | open];
            term text = member.required ? NOTHING : *entry;
            for (unsigned met = open & can_meet; count < o->counts.high;
                 met = (met - 1) & open & can_meet) {
                term rest = after_property(o, *row, count + 1, open & ~met & ~always_meets);
                term property = property_text(c, key, with_wants(o, member.value, met));
                text = term_alt(c->terms, term_cat(c->terms, property, rest), text);
                if (met == 0) break;
            }
            *entry = text;
        }
    }
    row->can_close &= !member.required;
}

static term members_text(struct object *o)
{
    struct compiler *c = o->c;
    uint32_t n = (uint32_t)o->members.n;
    bool has_max = o->counts.high != UNBOUNDED && (o->kinds.n > 0 || o->counts.high < n);
    if (!has_max) o->counts.high = UNBOUNDED;
    o->n_counts = 1 + MIN(n, has_max ? o->counts.high : o->counts.low);
    word_array texts = {0};
    if (!APPEND(c->budget, texts, NULL, (size_t)o->n_counts << o->n_wants)) return NOTHING;
    for (size_t i = 0; i < texts.n; i++) {
        unsigned open = (unsigned)i & ((1U << o->n_wants) - 1);
        texts.at[i] = others_text(o, (uint32_t)(i >> o->n_wants), open, open);
    }
    struct row row = {texts.at, .can_close = true};
    for (uint32_t i = n; i-- > 0;) add_member(o, o->members.at[i], i, &row);

    term text = quote_text(c, texts.at[(1U << o->n_wants) - 1]);
    if (row.can_close && o->n_wants == 0 && o->counts.low == 0)
        text = term_alt(c->terms, term_char(c->terms, '}'), text);
    RELEASE(c->budget, texts);
    return mark_text(c, '{', text);
}

/* Keys that are not named count as one, as nothing keeps them from repeating. */
static void check_minimum(struct object *o)
{
    uint32_t most = 1;
    if (o->kinds.n == 0 || o->counts.low <= most) return;
    for (size_t i = 0; i < o->members.n; i++)
        most += !formula_is_empty(o->c, o->members.at[i].value);
    for (size_t i = 0; i < shape_length(o->c, o->shape); i++) {
        struct atom atom = shape_atom(o->c, o->shape, i);
        if (atom.kind == ATOM_MIN && atom.count > 1) o->c->narrowed = atom.where;
        if (atom.kind != ATOM_MIN || atom.count <= most) continue;
        refuse(o->c, BOUGH_EUNSUPPORTED, atom.where,
               "it needs several keys that the schema does not name, and those could repeat");
        o->counts.low = most;
    }
}

term object_text(struct compiler *c, uint32_t shape)
{
    struct object o = {.c = c, .shape = shape, .counts = shape_counts(c, shape)};
    if (o.counts.low > o.counts.high) return NOTHING;
    shape_members(c, shape, false, &o.members);
    find_kinds(&o);
    check_minimum(&o);
    term text = members_text(&o);
    RELEASE(c->budget, o.members);
    RELEASE(c->budget, o.kinds);
    return text;
}
