package system

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"parley.example/parley/agreement/api"
	"parley.example/parley/internal/testenv"
)

func TestWSAG4JsTemplateIsPublishedAndBooked(t *testing.T) {
	t.Parallel()
	sample := strings.NewReplacer(
		"$TOTALRESOURCES", "4", "$STARTTIME", "2200-01-01T10:00:00Z", "$ENDTIME", "2200-01-01T12:00:00Z", "$DURATION", "15",
	).Replace(string(testenv.Read(t, testenv.Shared(t, "corpus/wsag4j-betaas/sample-template.xml"))))
	s := serve(t, "sites: [{name: some_host, nodes: 8, cores_per_node: 2}]")
	templateFile := testenv.Write(t, s.dir, "template.xml", sample)
	if out, exit := s.run("template", "publish", templateFile); exit != 0 {
		t.Fatal(out)
	}

	offer := regexp.MustCompile(`(?s)<wsag:CreationConstraints>.*</wsag:CreationConstraints>| wsag:TemplateId="1"`).ReplaceAllString(sample, "")
	offer = regexp.MustCompile(`wsag:Template\b`).ReplaceAllString(offer, "wsag:AgreementOffer")
	booked := s.status("book", testenv.Write(t, s.dir, "offer.xml", offer))
	if task := booked.Tasks[0]; booked.State != api.Observed || booked.Template != "1" || task.Site != "some_host" ||
		task.Resources[api.Cores] != 8 || task.Start.UTC().Hour() != 10 || task.End.Sub(task.Start) != 15*time.Minute {
		t.Errorf("booked %+v", booked)
	}

	const job, extension = "ResourcesSDT_JobDefinition", `<x:More xmlns:x="urn:x"/>`
	before := func(tag, text string) [2]string { return [2]string{tag, text + tag} }
	all := regexp.MustCompile(`(?s)<wsag:All>.*</wsag:All>`).FindString(offer)
	for item, edit := range map[string][2]string{
		job:                               before("</jsdl:JobDefinition>", extension),
		job + "_JobDescription":           before("<jsdl:Resources>", "<jsdl:Application/>"),
		job + "_JobDescription_Resources": before("</jsdl:Resources>", "<jsdl:ExclusiveExecution>true</jsdl:ExclusiveExecution>"),
		job + "_JobDescription_Resources_TotalResourceCount":       before("<jsdl:Exact>", "<jsdl:LowerBoundedRange>1</jsdl:LowerBoundedRange>"),
		job + "_JobDescription_Resources_TotalResourceCount_Exact": {">4<", ">5<"},
		"AgreementOffer_Context":                                   before("</wsag:Context>", extension),
		"AgreementOffer_Context_ServiceProvider":                   {">AgreementResponder<", ">AgreementInitiator<"},
		"AgreementOffer_Terms":                                     {all, ""},
		"AgreementOffer_Terms_All":                                 before("</wsag:All>", `<wsag:ServiceDescriptionTerm wsag:Name="x" wsag:ServiceName="x">`+extension+`</wsag:ServiceDescriptionTerm>`),
		// This item repeats the standard's own rule, so the parser refuses first.
		"AgreementOffer": before("</wsag:AgreementOffer>", extension),
	} {
		file := testenv.Write(t, s.dir, "broken.xml", strings.Replace(offer, edit[0], edit[1], 1))
		says, checkExit := "template 1: "+item+": ", 3
		if item == "AgreementOffer" {
			says, checkExit = "AgreementOffer has no place for <x:More>", 2
		}
		if out, exit := s.run("book", file); exit != 2 || !strings.Contains(out, says) || strings.Contains(out, "; ") {
			t.Errorf("%s: exit %d, %s", item, exit, out)
		}
		if out, exit := s.run("template", "check", templateFile, file); exit != checkExit {
			t.Errorf("%s, offline: exit %d, %s", item, exit, out)
		}
	}
}

func TestTheCorpusIsRead(t *testing.T) {
	t.Parallel()
	const unfilled = "placeholder that was never filled in"
	causes := map[string]string{
		"atos/test_parse_context.xml":                        `"to change in test code" is not one of AgreementInitiator, AgreementResponder`,
		"jsdl-grisu/baseTemplate.xml":                        unfilled,
		"jsdl-grisu/diff.xml":                                unfilled,
		"jsdl-grisu/generic.xml":                             unfilled,
		"jsdl-grisu/java-auto.xml":                           unfilled,
		"optimis/optimis-interopt-service-instantiation.xml": unfilled,
		"wsag4j-betaas/sample-template.xml":                  unfilled,
	}
	offline, read, total := &service{t: t}, 0, 0
	for _, path := range testenv.SharedFiles(t, "corpus/*/*") {
		name := filepath.Base(filepath.Dir(path)) + "/" + filepath.Base(path)
		if name == "optimis/notificationEvent.xml" {
			continue // a monitoring event, in neither language
		}
		total++
		out, err := offline.command("template", "check", "--json", path).Output()
		var answer struct {
			Detail string `json:"detail"`
		}
		switch cause := causes[name]; {
		case json.Unmarshal(out, &answer) != nil:
			t.Errorf("%s: %v: %s", name, err, out)
		case err == nil:
			read++
		case cause == "" || !strings.Contains(answer.Detail, cause):
			t.Errorf("%s: %s", name, out)
		}
	}
	t.Logf("%d of %d documents are read", read, total)
	if read*10 < total*9 {
		t.Error("that is under 90%")
	}
}
