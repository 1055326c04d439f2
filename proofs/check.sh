#!/bin/sh
# Builds the proofs of the current folder in a scratch folder, and fails if a statement rests on any
# assumption: an axiom, an admitted proof, or a kernel check that was switched off.
set -eu

if ! command -v coqc >/dev/null; then
    echo "error: coqc is not on the PATH. Install Coq, for example: apt-get install coq" >&2
    exit 2
fi

files=$(grep '\.v$' _CoqProject)
for file in *.v; do
    if ! echo "$files" | grep -qxF "$file"; then
        echo "error: $file is not in _CoqProject, so it would go unchecked." >&2
        exit 1
    fi
done

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp ./*.v "$scratch"
cd "$scratch"

for file in $files; do
    echo "coqc $file"
    coqc -q -Q . AbselVerify "$file"
    module=AbselVerify.${file%.v}
    echo "Require $module." >>modules
    # Coq's own index lists the declarations, however they are laid out in the source.
    awk -v module="$module" '$1 ~ /^(prf|thm|def|inst|ax|ind|rec)$/ {
        print "let _ := @" module "." ($3 == "<>" ? "" : $3 ".") $4 " in"
    }' "${file%.v}.glob" >>declarations
done

# One term that mentions them all is far quicker to trace than each by itself.
{
    cat modules
    echo "Definition everything :="
    cat declarations
    echo "tt. Print Assumptions everything."
} >Assumptions.v
shown=$(coqc -q -Q . AbselVerify Assumptions.v)
if [ "$shown" != "Closed under the global context" ]; then
    printf 'error: the proofs rest on assumptions.\n%s\n' "$shown" >&2
    exit 1
fi
echo "$(grep -c . declarations) declarations checked; none rests on an assumption."
