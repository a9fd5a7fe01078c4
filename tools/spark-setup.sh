#!/bin/sh
# Usage: spark-setup.sh DIR PYTHON. Fills DIR as tools/spark.mk describes.
set -eu
dir=$1 python=$2
mkdir -p "$dir"
ln -sfn "$("$python" -c 'import pyspark; print(pyspark.__path__[0])')" "$dir/home"

# Spark 3.5 does not run on a Java newer than 17, and the tests' own Java programs need a compiler.
link_java() {
	for java in "${JAVA_HOME:-}/bin/java" java "$dir/jdk/bin/java" /usr/lib/jvm/*17*/bin/java \
		/opt/homebrew/opt/openjdk@17/bin/java /usr/local/opt/openjdk@17/bin/java; do
		settings=$("$java" -XshowSettings:properties -version 2>&1) || continue
		echo "$settings" | grep -q 'java.specification.version = 17$' || continue
		home=$(echo "$settings" | sed -n 's/^ *java.home = //p')
		[ -x "$home/bin/javac" ] || continue
		ln -sfn "$home" "$dir/java"
		return
	done
	return 1
}

install_java() {
	if command -v micromamba >/dev/null; then
		micromamba create --quiet --yes --prefix "$dir/jdk" --channel conda-forge openjdk=17
	elif command -v brew >/dev/null; then
		brew install openjdk@17
	elif command -v apt-get >/dev/null; then
		[ "$(id -u)" = 0 ] && sudo= || sudo=sudo
		$sudo apt-get update -qq && $sudo apt-get install -qq --yes openjdk-17-jdk-headless
	fi
}

link_java || { install_java && link_java; } || {
	echo "The tests need a JDK 17: install it, or point JAVA_HOME at it" >&2
	exit 1
}

sh tools/jars.sh "$dir" tools/spark-jars.txt "$dir/jars"
