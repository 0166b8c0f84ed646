package search_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "counterd/api/counterd/v1"
	"counterd/engine"
	"counterd/internal/server"
	"counterd/internal/server/servertest"
)

func TestRefusedRowIsListedAndNotLeftStale(t *testing.T) {
	w := newWorld(t)
	w.call("PUT", "/"+w.name, `{"mappings":{"_meta":{"team":"ads"},"properties":{"info.addr":{"type":"ip"}}}}`)
	w.start()
	w.write(putText("a", "info:addr", "10.0.0.1"))
	w.settle()
	w.write(putText("a", "info:addr", "nowhere"), putText("b", "info:addr", "10.0.0.2"))
	w.await(inStep)
	w.must(w.differs(map[string]string{"b info:addr": "10.0.0.2"}))

	w.service.Close()
	w.store = w.store.PowerCut(0)
	w.start()
	if s := w.await(inStep); s.Refused != 1 || len(s.RefusedRows) != 1 || s.RefusedRows[0].Row != "a" || !strings.Contains(s.RefusedRows[0].Reason, "mapper_parsing") {
		t.Errorf("the status is %v", s)
	}
	w.write(putText("a", "info:addr", "10.0.0.3"))
	if s := w.settle(); s.Refused != 1 || len(s.RefusedRows) != 0 {
		t.Errorf("once the row is mended, the status is %v", s)
	}
	for i := range 150 {
		w.write(putText(fmt.Sprint("bad", i), "info:addr", "nowhere"))
	}
	if s := w.await(inStep); s.Refused != 151 || len(s.RefusedRows) != 100 {
		t.Errorf("%d are refused and %d listed", s.Refused, len(s.RefusedRows))
	}
	if _, info := w.call("GET", "/"+w.name, ""); dig(info, w.name, "mappings", "_meta", "team") != "ads" {
		t.Errorf("the user's _meta is lost: %v", info)
	}
}

func TestOnlyWhatWasTurnedAwayIsSentAgain(t *testing.T) {
	w := newWorld(t)
	w.start()
	w.settle()
	var bulks, sent atomic.Int64
	w.setFault(func(reply http.ResponseWriter, r *http.Request, body []byte) bool {
		if !isBulk(r) {
			return false
		}
		if bulks.Add(1) == 1 {
			reply.WriteHeader(http.StatusTooManyRequests)
			return true
		}
		// The first document is taken, and the rest get 429 inside a 200.
		lines := strings.SplitAfter(string(body), "\n")
		sent.Add(int64(len(lines) / 2))
		_, answer := w.call("POST", r.URL.Path, lines[0]+lines[1])
		for range len(lines)/2 - 1 {
			answer["errors"] = true
			answer["items"] = append(answer["items"].([]any), object{"index": object{"status": 429, "error": object{"type": "rejected_execution_exception"}}})
		}
		return json.NewEncoder(reply).Encode(answer) == nil
	})
	w.writeRows("r", 4, "v")
	if s := w.settle(); s.Failures != 4 || s.Refused != 0 || sent.Load() != 4+4+3+2+1 { // the second 4 ask which ones failed
		t.Errorf("%d documents were sent, and the status is %v", sent.Load(), s)
	}
}

func TestRequestTooLargeIsSplit(t *testing.T) {
	w := newWorld(t)
	w.setFault(func(reply http.ResponseWriter, _ *http.Request, body []byte) bool {
		if len(body) > 2000 {
			reply.WriteHeader(http.StatusRequestEntityTooLarge)
		}
		return len(body) > 2000
	})
	w.writeRows("r", 40, "v")
	want := w.store.Cells("stu")
	w.write(putText("r00007 large", "info:name", strings.Repeat("x", 2000)))
	w.start()
	if s := w.await(inStep); s.Refused != 1 {
		t.Errorf("the status is %v", s)
	}
	w.must(w.differs(want))
}

func TestOutageBacksOffAndMergesHotRows(t *testing.T) {
	w := newWorld(t)
	w.start()
	w.settle()
	w.setFault(outage)
	for range 500 {
		w.write(engine.Op{Table: "stu", Row: "hot", Family: "info", Qualifier: "n", Delta: 1})
	}
	w.store.Advance(time.Minute)
	start, first := time.Now(), w.awaitError("503").Failures
	down := w.await(func(s *v1.IndexStatus) bool { return s.Failures > first+6 })
	if waited := time.Since(start); waited < 30*pace || down.Lag != 500 || down.LagSeconds != 60 {
		t.Errorf("after %v the status is %v", waited, down)
	}
	w.setFault(nil)
	if s := w.settle(); s.Written != 1 || s.LagSeconds != 0 || s.Rebuilds != 1 {
		t.Errorf("the status is %v", s)
	}
}

func TestHungClusterHoldsNothing(t *testing.T) {
	w := newWorld(t)
	hung := make(chan struct{}, 10)
	w.setFault(func(_ http.ResponseWriter, r *http.Request, _ []byte) bool {
		if isBulk(r) {
			hung <- struct{}{}
			<-r.Context().Done()
		}
		return isBulk(r)
	})
	w.writeRows("r", 10, "v")
	w.start()
	<-hung
	w.writeRows("r", 20, "written meanwhile")
	w.await(func(s *v1.IndexStatus) bool { return s.Lag == 20 })
	hanging := w.service
	w.store.Restart() // which waits for every open view
	hanging.Close()
	w.setFault(nil)
	w.start()
	w.settle()
}

func TestMissingTableMakesNoIndex(t *testing.T) {
	w := newWorld(t)
	w.must(w.store.DropTable("stu", ""))
	w.start()
	w.await(func(s *v1.IndexStatus) bool { return s.Failures > 0 && strings.Contains(s.Error, `no table "stu"`) })
	if status, _ := w.call("GET", "/"+w.name, ""); status != http.StatusNotFound {
		t.Errorf("asking for the index gives %d", status)
	}
	w.createTable()
	w.writeRows("r", 3, "v")
	w.settle()
}

func TestLoginsAreSentAndNeverShown(t *testing.T) {
	const secret = "s3cret-value"
	basic := base64.StdEncoding.EncodeToString([]byte("me:" + secret))
	dir := t.TempDir()
	t.Setenv("INDEX_PASSWORD", secret)
	for login, header := range map[string]string{
		"username: me, password: {env: INDEX_PASSWORD}":   "Basic " + basic,
		fmt.Sprintf("apiKey: {file: %q}", dir+"/api-key"): "ApiKey " + secret,
	} {
		w := newWorld(t)
		secure := httptest.NewTLSServer(w)
		defer secure.Close()
		elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") }))
		defer elsewhere.Close()
		w.must(os.WriteFile(filepath.Join(dir, "api-key"), []byte(secret+"\n"), 0o600))
		w.must(os.WriteFile(filepath.Join(dir, "ca.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600))
		file := func(more string) string {
			return fmt.Sprintf("tables: {stu: {families: [info]}}\nindexes: [{table: stu, url: %q, index: %s, %s}]", secure.URL, w.name, more)
		}
		s := servertest.Start(t, file(login), func(o *server.Options) { o.IndexPace = pace })
		var snapshot string
		await := func(words string) {
			t.Helper()
			w.eventually(func() error {
				status, err := s.Admin.GetStatus(t.Context(), &v1.GetStatusRequest{})
				w.must(err)
				snapshot += status.String()
				if index := status.Indexes[0]; !strings.Contains(index.Error, words) || words == "" && !inStep(index) {
					return fmt.Errorf("the status is %v", status)
				}
				return nil
			})
		}
		await("certificate")
		w.setFault(func(reply http.ResponseWriter, r *http.Request, _ []byte) bool {
			http.Redirect(reply, r, elsewhere.URL, http.StatusTemporaryRedirect)
			return true
		})
		w.must(s.Reload(file(login + fmt.Sprintf(", tls: {ca: %q}", dir+"/ca.pem"))))
		await("redirects are not followed")
		w.setFault(func(reply http.ResponseWriter, r *http.Request, _ []byte) bool {
			reply.WriteHeader(http.StatusForbidden)
			fmt.Fprintf(reply, `{"error":{"type":"security_exception","reason":"%s is %s"}}`, r.Header.Get("Authorization"), secret)
			return true
		})
		await("security_exception")

		response, err := http.Get(s.URL + "/metrics")
		w.must(err)
		metrics, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if want := fmt.Sprintf(`counterd_index_failing{index=%q,table="stu",url=%q} 1`, w.name, secure.URL); !strings.Contains(string(metrics), want) {
			t.Errorf("the metrics lack %s", want)
		}
		w.setFault(func(reply http.ResponseWriter, r *http.Request, body []byte) bool {
			return r.Header.Get("Authorization") != header && outage(reply, r, body)
		})
		await("")
		if snapshot += s.Log() + string(metrics); strings.Contains(snapshot, secret) || strings.Contains(snapshot, basic) {
			t.Errorf("the secret is shown: %s", snapshot)
		}
		if err := s.Reload(file("apiKey: {env: NO_SUCH_KEY}")); err == nil || !strings.Contains(err.Error(), "NO_SUCH_KEY is not set") {
			t.Errorf("a missing secret gives %v", err)
		}
		s.Stop()
	}
}
