package app

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"parley.example/parley/adapters"
	"parley.example/parley/adapters/gridengine"
	"parley.example/parley/adapters/oar"
	"parley.example/parley/adapters/pbs"
	"parley.example/parley/adapters/peer"
	"parley.example/parley/adapters/script"
	"parley.example/parley/adapters/slurm"
	"parley.example/parley/agreement/xsd"
	"parley.example/parley/internal/egress"
	"parley.example/parley/internal/server/identity"
	"parley.example/parley/internal/store"
	"parley.example/parley/metasched/billing"
	"parley.example/parley/metasched/workflow/importer"
	"parley.example/parley/negotiation/notify"
)

// DefaultAddress is where the service listens unless told otherwise.
const DefaultAddress = "127.0.0.1:8470"

// Config is the configuration file. docs/configuration.md describes its keys.
type Config struct {
	Listen     string       `yaml:"listen"`
	Data       string       `yaml:"data"`
	Store      string       `yaml:"store"`
	Advertise  string       `yaml:"advertise"`
	Bandwidth  rate         `yaml:"bandwidth"`
	Links      []link       `yaml:"links"`
	Reconcile  length       `yaml:"reconcile"`
	Grace      length       `yaml:"grace"`
	Currency   string       `yaml:"currency"`
	MaxPenalty price        `yaml:"max_penalty"`
	Allowed    []string     `yaml:"allowed_addresses"`
	Networks   []string     `yaml:"allowed_networks"`
	Sites      []siteConfig `yaml:"sites"`

	Registry registryConfig `yaml:"registry"`

	TLS         tlsConfig       `yaml:"tls"`
	BehindProxy bool            `yaml:"behind_proxy"`
	Identity    identity.Config `yaml:",inline"`
	Limits      limitsConfig    `yaml:"limits"`
	Retention   retentionConfig `yaml:"retention"`
	Files       filesConfig     `yaml:"files"`
	Mail        *mailConfig     `yaml:"mail"`
	PublicURL   string          `yaml:"public_url"`

	// TokenFile holds the admin's token. It is in Data unless the caller moves it.
	TokenFile string `yaml:"-"`
	path      string // of its file, if it has one

	allowed egress.List
	mail    *notify.Mail // nil if none is sent
	tls     *tls.Config  // nil for plain HTTP
	redis   store.RedisAddress
}

type link struct {
	Between   []string `yaml:"between"`
	Bandwidth rate     `yaml:"bandwidth"`
}

type siteConfig struct {
	Name     string           `yaml:"name"`
	Adapter  string           `yaml:"adapter"`
	Speed    *float64         `yaml:"speed"`
	Policy   policyConfig     `yaml:"policy"`
	Clients  []string         `yaml:"clients"`
	Owner    string           `yaml:"owner"`
	Prices   map[string]price `yaml:"prices"`
	Sell     *sellConfig      `yaml:"sell"`
	Buy      *buyConfig       `yaml:"buy"`
	Eviction length           `yaml:"eviction"`

	Nodes         count            `yaml:"nodes"`
	CoresPerNode  count            `yaml:"cores_per_node"`
	MemoryPerNode size             `yaml:"memory_per_node"`
	Resources     map[string]count `yaml:"resources"`
	Execute       []string         `yaml:"execute"`
	RunAs         string           `yaml:"run_as"`
	WorkDir       string           `yaml:"work_dir"`
	Rclone        bool             `yaml:"rclone"`
	Shares        *sharesConfig    `yaml:"shares"`

	Users map[string]adapters.User `yaml:"users"`

	Slurm      *slurm.Config      `yaml:"slurm"`
	GridEngine *gridengine.Config `yaml:"gridengine"`
	OAR        *oar.Config        `yaml:"oar"`
	PBS        *pbs.Config        `yaml:"pbs"`
	Parley     *peer.Config       `yaml:"parley"`
	Exec       *script.Config     `yaml:"exec"`
}

// DefaultDataDir returns the folder that holds the store unless the
// configuration names another.
func DefaultDataDir() (string, error) {
	if dir := os.Getenv("XDG_DATA_HOME"); dir != "" {
		return filepath.Join(dir, "parley"), nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "share", "parley"), err
}

// TokenFile returns the place of the admin's token in a data folder.
func TokenFile(dataDir string) string { return filepath.Join(dataDir, "admin.token") }

// LoadConfig reads a configuration file or, if path is empty, returns the defaults.
func LoadConfig(path string) (*Config, error) {
	if path == "" {
		return ParseConfig(nil, "")
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	config, err := ParseConfig(text, filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	config.path = path
	return config, nil
}

// ParseConfig reads a configuration whose relative paths start from dir.
func ParseConfig(text []byte, dir string) (*Config, error) {
	c := &Config{
		Listen:    DefaultAddress,
		Bandwidth: 100e6,
		Reconcile: length(30 * time.Second),
		Grace:     length(time.Minute),
		Currency:  "EUR",
		Limits:    defaultLimits,
	}
	err := decode(text, c)
	if err != nil {
		return nil, err
	}
	if len(c.Sites) == 0 {
		c.Sites = []siteConfig{{Name: "local", Nodes: 1, CoresPerNode: count(runtime.NumCPU())}}
	}
	c.Listen = cmp.Or(c.Listen, DefaultAddress)
	if c.Data == "" {
		c.Data, err = DefaultDataDir()
		if err != nil {
			return nil, fmt.Errorf("set data, since there is no default: %w", err)
		}
	}
	if err := c.anchor(dir, &c.Data, &c.Files.Folder); err != nil {
		return nil, err
	}
	c.TokenFile = TokenFile(c.Data)
	return c, errors.Join(c.loadSites(), c.checkLinks(), c.checkShares(), c.checkPeers(), c.checkStore(), c.loadIdentity(dir), c.loadMail(dir))
}

// loadSites builds the allow-list, and checks the sites, which need it.
func (c *Config) loadSites() (err error) {
	c.allowed, err = egress.NewList(c.Allowed)
	if err != nil {
		return err
	}
	c.allowed, err = c.allowed.WithNetworks(c.Networks)
	if err != nil {
		return err
	}
	_, err = c.sites()
	return err
}

// decode reads one YAML document, and refuses a key that it does not know.
func decode[T Config | AgentConfig](text []byte, into *T) error {
	loader, err := yaml.NewLoader(bytes.NewReader(text), yaml.WithKnownFields())
	if err != nil {
		return err
	}
	if err := loader.Load(into); err != nil && !errors.Is(err, io.EOF) {
		return wordForPeople(err, strings.Split(string(text), "\n"))
	}
	if more := (yaml.Node{}); loader.Load(&more) == nil && len(more.Content) > 0 && more.Content[0].Tag != "!!null" {
		return fmt.Errorf("line %d: a second YAML document: remove the ---", more.Line)
	}
	return nil
}

// anchor makes the sites' paths, and the others given, start from dir.
func (c *Config) anchor(dir string, paths ...*string) (err error) {
	for i, s := range c.Sites {
		if s.Exec != nil {
			paths = append(paths, &s.Exec.Program)
		}
		paths = append(paths, &c.Sites[i].WorkDir)
		if s.Slurm != nil {
			paths = append(paths, &s.Slurm.Conf, &s.Slurm.Bin, &s.Slurm.WorkDir)
		}
		if s.GridEngine != nil {
			paths = append(paths, &s.GridEngine.Root, &s.GridEngine.Bin)
		}
		if s.OAR != nil {
			paths = append(paths, &s.OAR.Bin)
		}
		if s.PBS != nil {
			paths = append(paths, &s.PBS.Conf, &s.PBS.Bin)
		}
		if s.Parley != nil {
			paths = append(paths, &s.Parley.TokenFile, &s.Parley.CAFile, &s.Parley.CertFile, &s.Parley.KeyFile)
		}
	}
	for i := range c.Registry.Peers {
		paths = append(paths, &c.Registry.Peers[i].TokenFile)
	}
	for _, path := range paths {
		if *path != "" && !filepath.IsAbs(*path) {
			*path, err = filepath.Abs(filepath.Join(dir, *path))
			if err != nil {
				return err
			}
		}
	}
	return nil
}

var (
	unknownKey  = regexp.MustCompile(`^field (\S+) not found in type .*`)
	badDuration = regexp.MustCompile(`^cannot construct \S+ (.*) into time.Duration`)
	badNumber   = regexp.MustCompile(`^cannot construct !!str (.*) into (float|int)\d*$`)
	oddBlank    = regexp.MustCompile(`^ *\t|\x{a0}`)
)

// wordForPeople lists the loader's errors by line, without the names of Go types.
func wordForPeople(err error, source []string) error {
	var causes []*yaml.LoadError
	if all, ok := errors.AsType[*yaml.LoadErrors](err); ok {
		causes = all.Errors
	} else if one, ok := errors.AsType[*yaml.LoadError](err); ok {
		causes = append(causes, one)
	} else {
		return err
	}
	lines := make([]string, len(causes))
	for i, cause := range causes {
		message := badDuration.ReplaceAllString(cause.Message, "$1 is not a length such as 90s or 2m")
		message = badNumber.ReplaceAllString(message, "$1 must be a number such as 2, without quotes")
		if odd := slices.IndexFunc(source, oddBlank.MatchString) + 1; odd > 0 && (odd == cause.Mark.Line || odd == cause.Mark.Line-1) {
			message += fmt.Sprintf(" (line %d has a tab or a no-break space: use plain spaces)", odd)
		}
		if at := cause.Mark.Line - 1; at >= 0 && at < len(source) && strings.HasPrefix(source[at], "```") {
			message += " (it is a Markdown fence: remove it)"
		}
		lines[i] = fmt.Sprintf("line %d: %s", cause.Mark.Line, unknownKey.ReplaceAllString(message, `unknown key "$1"`))
	}
	return errors.New(strings.Join(lines, "; "))
}

type (
	count  int64
	size   int64   // bytes
	rate   float64 // bytes a second
	length time.Duration
	price  billing.Price
)

func (c *count) UnmarshalYAML(node *yaml.Node) error {
	n, err := xsd.ParseWhole(strings.ReplaceAll(strings.TrimSpace(node.Value), "_", ""))
	*c = count(n)
	if err == nil && n < 0 {
		return fmt.Errorf("%d is negative", n)
	}
	return err
}

func (p *price) UnmarshalYAML(node *yaml.Node) error {
	n, err := billing.ParsePrice(strings.TrimSpace(node.Value))
	*p = price(n)
	return err
}

func (s *size) UnmarshalYAML(node *yaml.Node) error {
	n, err := importer.ParseBytes(strings.TrimSpace(node.Value))
	*s = size(n)
	return err
}

func (l *length) UnmarshalYAML(node *yaml.Node) error {
	d, err := importer.ParseLength(node.Value)
	*l = length(d)
	return err
}

func (r *rate) UnmarshalYAML(node *yaml.Node) error {
	text, perSecond := strings.CutSuffix(strings.TrimSpace(node.Value), "/s")
	bitsInUnit := 8.0
	if number, inBits := strings.CutSuffix(text, "bit"); inBits {
		text = number + "B"
		bitsInUnit = 1
	}
	n, err := importer.ParseBytes(text)
	if err != nil || n == 0 || !perSecond {
		return fmt.Errorf("%q is not a bandwidth such as 100MB/s or 10Gbit/s", node.Value)
	}
	*r = rate(float64(n) * bitsInUnit / 8)
	return nil
}
