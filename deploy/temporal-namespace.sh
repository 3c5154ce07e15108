#!/bin/sh
# Makes the namespace and Perdure's search attributes, where they are missing.
set -eu
namespace="${TEMPORAL_NAMESPACE:-default}"

prepare() {
    temporal operator namespace describe --namespace "$namespace" >/dev/null 2>&1 ||
        temporal operator namespace create --namespace "$namespace" --retention 168h || return 1
    known=$(temporal operator search-attribute list --namespace "$namespace") || return 1
    for each in PerdureStatus:Keyword PerdureTenant:Keyword PerdureLabels:KeywordList; do
        name="${each%:*}"
        echo "$known" | grep -q "$name" ||
            temporal operator search-attribute create --namespace "$namespace" --name "$name" --type "${each#*:}" ||
            return 1
    done
}

# A server that has just opened its port, and a new namespace, each take some seconds to be usable.
for _ in $(seq 60); do
    if prepare; then exit 0; fi
    sleep 2
done
echo "The namespace $namespace could not be prepared." >&2
exit 1
