# Turns --help texts into records, one a line, with tabs between the fields:
#   command NAME USAGE
#   option  TAG DESCRIPTION FLAGS VALUE CHOICES, where TAG is like "-f, --format NAME"
#   heading TEXT, text TEXT, or literal TEXT

# The words of "a, b (default) or c", and those of "a (default); b: this; c: that".
function choices(text,    list) {
    gsub(/ ?\([^)]*\)/, "", text)
    if (text ~ /^[a-z]+; [a-z]+: /) {
        gsub(/:[^;]*/, "", text)
        list = text
    } else if (match(text, /(^|: )[a-z.-]+(, [a-z.-]+)* or [a-z.-]+$/)) {
        list = substr(text, RSTART)
    }
    gsub(/^: |;$/, "", list)
    gsub(/[,;] | or /, " ", list)
    return list
}

# One line may list several options, each with a value of its own: one record for each value.
function end_option(    words, count, i, flags, shown) {
    count = split(tag, words, /,? /)
    shown = tag
    for (i = 1; i <= count; i++) {
        # An optional value, as in --native[=all], is left to the man page.
        sub(/\[=.*/, "", words[i])
        if (words[i] ~ /^--?[A-Za-z]/)
            flags = flags (flags ? " " : "") words[i]
        if (words[i] !~ /^-/ || i == count) {
            print "option", shown, description, flags, words[i] ~ /^-/ ? "" : words[i],
                choices(description)
            flags = shown = ""
        }
    }
    tag = ""
}

BEGIN { OFS = "\t" }

tag && /^          / {
    sub(/^ +/, "")
    description = description (description ? " " : "") $0
    next
}

{ end_option() }

/^Usage: pybpfprof / {
    name = $3
    gsub(/\[|\]/, "", name)
    sub(/^Usage: pybpfprof [^ ]+ */, "")
    print "command", name, $0
    next
}

# The tag is flags and values in capitals, a single space apart.
match($0, /^ +-[^ ]*( (-[^ ]*|[A-Z][^ a-z]*))*( |$)/) {
    tag = substr($0, 1, RLENGTH)
    description = substr($0, RLENGTH + 1)
    gsub(/^ +| +$/, "", tag)
    sub(/^ +/, "", description)
    next
}

/^[^ ].*:$/ { print "heading", $0; next }
/^ / { print "literal", substr($0, 3); next }
{ print "text", $0 }

END { end_option() }
