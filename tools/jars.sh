#!/bin/sh
# Usage: jars.sh SPARK_DIR PINS FOLDER. Replaces FOLDER with the jars that PINS lists, one a line:
# group, artifact, version, SHA-256 and perhaps a classifier and an extension.
# The Ivy that ships with Spark fetches them from Maven Central.
set -eu
spark=$1 pins=$2 folder=$3
stage=$(mktemp -d "$folder.XXXXXX")
trap 'rm -rf "$stage"' EXIT

{
	echo '<ivy-module version="2.0" xmlns:m="http://ant.apache.org/ivy/maven"><info organisation="icetender" module="jars"/><dependencies>'
	# Ivy wants all the jars of one module in one element.
	awk '{ module = "org=\"" $1 "\" name=\"" $2 "\" rev=\"" $3 "\""
		jars[module] = jars[module] "<artifact name=\"" $2 "\" type=\"" ($6 ? $6 : "jar") "\"" ($5 ? " m:classifier=\"" $5 "\"" : "") "/>" }
		END { for (module in jars) print "<dependency " module " conf=\"default->master\" transitive=\"false\">" jars[module] "</dependency>" }' "$pins"
	echo '</dependencies></ivy-module>'
} >"$stage/ivy.xml"
"$spark/java/bin/java" -jar "$spark"/home/jars/ivy-*.jar -error -cache "$stage/cache" -ivy "$stage/ivy.xml" \
	-retrieve "$stage/jars/[artifact]-[revision](-[classifier]).[ext]" </dev/null >"$stage/log" || { cat "$stage/log" >&2; exit 1; }

while read -r _ artifact version sum classifier extension; do
	echo "$sum  $stage/jars/$artifact-$version${classifier:+-$classifier}.${extension:-jar}"
done <"$pins" | shasum -a 256 --check --quiet
rm -rf "$folder"
mv "$stage/jars" "$folder"
