//! Between the JVM's names of classes (`[B`, `java/util/Map`) and Java's (`byte[]`, `java.util.Map`).

const PRIMITIVES: [(&str, &str); 8] = [
    ("B", "byte"),
    ("C", "char"),
    ("D", "double"),
    ("F", "float"),
    ("I", "int"),
    ("J", "long"),
    ("S", "short"),
    ("Z", "boolean"),
];

pub fn readable(internal: &str) -> String {
    let descriptor = internal.trim_start_matches('[');
    let dimensions = internal.len() - descriptor.len();
    let primitive = PRIMITIVES.iter().find(|(code, _)| *code == descriptor).map(|(_, name)| *name);
    match primitive.or_else(|| descriptor.strip_prefix('L')?.strip_suffix(';')) {
        Some(element) if dimensions > 0 => element.replace('/', ".") + &"[]".repeat(dimensions),
        _ => internal.replace('/', "."),
    }
}

pub fn internal(readable: &str) -> String {
    let element = readable.trim_end_matches("[]");
    let brackets = "[".repeat((readable.len() - element.len()) / 2);
    match PRIMITIVES.iter().find(|(_, name)| *name == element) {
        _ if brackets.is_empty() => element.replace('.', "/"),
        Some((code, _)) => brackets + code,
        None => format!("{brackets}L{};", element.replace('.', "/")),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_convert_both_ways() {
        for (internal, readable) in [
            ("[B", "byte[]"),
            ("[[J", "long[][]"),
            ("[Ljava/util/Map$Entry;", "java.util.Map$Entry[]"),
            ("[LB;", "B[]"),
            ("java/lang/String", "java.lang.String"),
            ("B", "B"),
            ("[vdso]", "[vdso]"),
            ("", ""),
        ] {
            assert_eq!(super::readable(internal), readable);
            assert_eq!(super::internal(readable), internal);
        }
    }
}
