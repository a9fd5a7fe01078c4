package submit

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"icetender/internal/model/policy"
)

// FromDefaults, as a master, leaves it to Spark's own spark-defaults.conf.
const FromDefaults = "defaults"

// Target is where jobs' tasks run. Its zero value is this machine, in local mode.
type Target struct {
	// Master is as spark-submit takes it, or FromDefaults.
	Master string
	// Conf wins over spark-defaults.conf, and a policy's jobOptions win over it.
	Conf map[string]string
}

var (
	masterForm = regexp.MustCompile(`^(local(\[.+\])?|local-cluster\[.+\]|yarn|(spark|k8s|mesos)://\S+|` + FromDefaults + `)$`)
	// secretKey is what Spark itself takes for a secret.
	secretKey = regexp.MustCompile(`(?i)secret|password|token|access[.]?key|credential$`)
)

// ParseTarget checks a master, which may be empty, and settings of the form key=value.
func ParseTarget(master string, settings []string) (Target, error) {
	t := Target{Master: master, Conf: map[string]string{}}
	if master != "" && !masterForm.MatchString(master) {
		return t, fmt.Errorf("%q is not a Spark master: write spark://HOST:PORT, yarn, k8s://URL, local[N], or %s for the one in spark-defaults.conf", master, FromDefaults)
	}
	for _, setting := range settings {
		key, value, complete := strings.Cut(setting, "=")
		switch {
		case !complete || !strings.HasPrefix(key, "spark."):
			return t, errors.New("write each Spark setting as spark.KEY=VALUE")
		case secretKey.MatchString(key):
			return t, fmt.Errorf("%s may be a secret, and these settings are stored with each run and show in the list of processes. Put it in spark-defaults.conf", key)
		case key == "spark.master":
			return t, errors.New("give the master with --spark-master, and not as spark.master")
		case key == "spark.submit.deployMode" && value != "client":
			return t, errors.New("a Spark job must be in client mode, because its driver uses the state on this machine")
		}
		t.Conf[key] = value
	}
	return t, nil
}

func (t Target) local() bool {
	return t.Master == "" || t.Master == "local" || strings.HasPrefix(t.Master, "local[")
}

// arguments are spark-submit's for a job with some jobOptions, which may use so many of this machine's cores.
func (t Target) arguments(options map[string]string, cores int) []string {
	arguments, conf := []string{"--deploy-mode", "client"}, map[string]string{}
	if t.Master != FromDefaults {
		arguments = append(arguments, "--master", cmp.Or(t.Master, fmt.Sprintf("local[%d]", cores)))
	}
	if t.local() {
		maps.Copy(conf, Loopback)
	}
	maps.Copy(conf, t.Conf)
	maps.Copy(conf, options)
	if t.local() {
		// The driver does the executors' work, so it needs their memory.
		conf = policy.MergeJobOptions(conf, map[string]string{"spark.driver.memory": cmp.Or(conf["spark.executor.memory"], conf["spark.driver.memory"], "4g")})
	}
	for _, key := range slices.Sorted(maps.Keys(conf)) {
		arguments = append(arguments, "--conf", key+"="+conf[key])
	}
	return arguments
}
