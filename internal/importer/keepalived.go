package importer

import (
	"cmp"
	"slices"
	"strings"
)

var keepalivedUnused = []explanation{
	{Warning, whyInclude, "include*"},
	{Warning, "cpvip has no such event, and runs notify only when it takes or releases the VIP; what this script did will no longer happen", "notify*, quorum_up, quorum_down, vrrp_notify_fifo*, lvs_notify_fifo*, startup_script, shutdown_script"},
	{Warning, "cpvip adds no routes, rules or static addresses; set them in the host's network configuration", "virtual_routes, virtual_rules, static_*"},
	{Warning, "cpvip does not copy connections to other nodes, so clients must reconnect after a failover", "lvs_sync_*"},
	{Warning, "cpvip uses the network namespace and the VRF in which it is started", "net_namespace*, vrf"},
	{Warning, whyDirect, "connect_ip, bindto, bind_if, bind_port, fwmark"},
	{Warning, "cpvip cannot read a key that has a password; give the check's keyFile a copy without one", "password"},
	{Dropped, whyScripts, "vrrp_script, track_script, vrrp_track_*, track_process, track_file, misc_check"},
	{Dropped, "cpvip watches the VIP's own interface, and no other", "track_interface, track_bfd, bfd_instance"},
	{Changed, "the VIP has its holder's MAC address, and a move is announced by ARP", "use_vmac*, use_ipvlan"},
	{Changed, "the nodes now share a new secret, and encrypt their messages with it", "authentication"},
	{Changed, "cpvip has failoverTime instead, 500ms by default", "advert_int, down_timer_adverts, vrrp_down_timer_adverts"},
	{Dropped, "cpvip has one check for each service, of one path, by https, http, tls or tcp", "url, ssl_get, http_get, tcp_check, smtp_check, dns_check, udp_check, ping_check, file_check, bfd_check"},
	{Dropped, "no imported virtual_server uses it", "virtual_server_group"},
	{Changed, "cpvip announces the VIP on its own schedule", "garp_*, gna_*, vrrp_garp_*, vrrp_gna_*, vrrp_min_garp"},
	{Changed, "a node whose interface is down always releases the VIP", "dont_track_primary"},
	{Changed, "cpvip adds no firewall rules, so the holder accepts all traffic to the VIP", "no_accept, vrrp_strict"},
	{Changed, "each node finds the interface itself, unless you set interface", "default_interface"},
	{Changed, "balance: source hashes the client's whole address, and not its port or subnet", "persistence_granularity, sh-port, mh-port, flag-2"},
	{Changed, whyMarkedDown, "inhibit_on_failure, sorry_server_inhibit"},
	{Changed, "cpvip uses a backup when no other backend works, and counts no quorum", "quorum, hysteresis"},
	{Dropped, "cpvip has one check interval, also after a failure", "delay_before_retry"},
	{Dropped, "cpvip has no idle timeout unless idleTimeout is set", "lvs_timeouts"},
	{Dropped, whyServerLimit, "uthreshold, lthreshold"},
	{Dropped, whyMail, "smtp_alert*, notification_email, enable_snmp*, enable_traps, enable_dbus"},
	{Dropped, "cpvip chooses the options of the VIP's address itself", "brd, broadcast, scope, peer, preferred_lft, noprefixroute, home, mngtmpaddr, autojoin"},
	// About VRRP itself, or keepalived's own process.
	{Ignored, whyIgnored, `state, priority, virtual_router_id, router_id, lvs_id, nopreempt, preempt*, vmac_*, debug, version, accept, promote_secondaries, native_ipv6, unicast_*,
		check_unicast_src, mcast_*, global_tracking, sync_group_tracking_weight, label, no_track, -nodad, nodad, vrrp_version, vrrp_mcast_*, vrrp_skip_check_adv_addr,
		vrrp_check_unicast_src, vrrp_iptables, vrrp_ipsets, nftables*, vrrp_priority, vrrp_no_swap, vrrp_rt_priority, checker_*, max_auto_priority, process_name*,
		script_user, enable_script_security, dynamic_interfaces, notification_email_from, smtp_*, snmp_*, lvs_flush*, net_mask, nat_mask, omega, ha_suspend, ip_family`},
	// What cpvip always does, and what no imported check uses.
	{Ignored, whyIgnored, "alpha, warmup, fast_recovery, sh-fallback, mh-fallback, flag-1, http_protocol, ca, certificate, key, virtualhost, enable_sni, connect_timeout, retry, delay_loop"},
}

func readKeepalived(s *setup, sources []source) error {
	var files directive
	for _, src := range sources {
		root, err := parseKeepalived(s, src)
		if err != nil {
			return err
		}
		files.block = append(files.block, root.block...)
	}

	// Each line in these blocks gets its own note.
	scripts := newScriptReader(s, files.take("global_defs"))
	files.take("ssl")

	groupOf := map[string]string{}
	groups := files.take("vrrp_sync_group")
	for _, group := range groups {
		lists := group.take("group")
		if len(lists) == 0 {
			// The old syntax has the names directly in the block.
			names := slices.DeleteFunc(slices.Clone(group.block), func(d *directive) bool { return scriptKeyword().MatchString(d.word(0)) })
			lists = append(lists, &directive{block: names})
		}
		for _, list := range lists {
			for _, name := range listedWords(list) {
				groupOf[name.word(0)] = group.title()
			}
		}
	}
	vipsOf := map[string][]vip{}
	for _, instance := range files.take("vrrp_instance") {
		election := cmp.Or(groupOf[instance.word(1)], instance.title())
		before := len(s.vips)
		priority := s.readInstance(instance, election)
		vipsOf[election] = append(vipsOf[election], s.vips[before:]...)
		scripts.read(instance, "INSTANCE", priority, s.vips[before:])
	}
	for _, group := range groups {
		scripts.read(group, "GROUP", 0, vipsOf[group.title()])
	}
	for _, server := range files.take("virtual_server") {
		if err := s.readVirtualServer(server, &files); err != nil {
			return err
		}
	}
	s.noteUnused(&files, keepalivedUnused)
	return nil
}

// listedWords returns each word of a block as a directive of its own.
func listedWords(list *directive) (words []*directive) {
	list.markUsed()
	for _, line := range list.block {
		for _, word := range line.words {
			for part := range strings.SplitSeq(word, ",") {
				if part != "" {
					words = append(words, &directive{at: line.at, words: []string{part}})
				}
			}
		}
	}
	return words
}

func (s *setup) readInstance(instance *directive, election string) (priority int) {
	s.vipSource = cmp.Or(s.vipSource, instance.at)
	devices := instance.take("interface")
	for _, list := range instance.take("virtual_ipaddress", "virtual_ipaddress_excluded") {
		list.markUsed()
		for _, line := range list.block {
			device := line.after("dev")
			// Several interface lines are for different nodes, so no name is right for all of them.
			if device == "" && len(devices) == 1 {
				device = devices[0].word(1)
			}
			for _, word := range addressesOn(line) {
				if strings.HasPrefix(strings.ToLower(word), "fe80:") {
					s.notes.add(Dropped, line.at, "this link-local address is needed only by VRRP")
				} else {
					s.addVIP(line.at, word, device, election)
				}
			}
			s.noteAddressOptions(line)
		}
	}

	priority = 100
	if d := instance.takeLast("priority"); d != nil {
		priority = max(1, s.number(d.at, "priority", d.word(1)))
		if len(instance.find("nopreempt")) == 0 {
			s.notes.add(Changed, d.at, "priority: a returning node no longer takes the VIP back; peers gives the order of succession, and \"cpvip handover\" moves it")
		} else {
			s.noteUnusedKeyword(d.at, "priority", keepalivedUnused)
		}
	}
	s.readUnicastPeers(instance, priority)
	return priority
}

func (s *setup) noteAddressOptions(line *directive) {
	withValues := []string{"dev", "label", "brd", "broadcast", "scope", "peer", "preferred_lft", "track_group"}
	for i := 1; i < len(line.words); i++ {
		option := line.lower(i)
		if slices.Contains(withValues, option) {
			i++
		}
		if option != "dev" && !strings.ContainsAny(option, ".:") {
			s.noteUnusedKeyword(line.at, option, keepalivedUnused)
		}
	}
}

// addressesOn returns a line's first word, and the addresses that follow it before any option.
func addressesOn(line *directive) (words []string) {
	for i, word := range line.words {
		if i > 0 && !strings.ContainsAny(word, ".:") {
			break
		}
		words = append(words, strings.FieldsFunc(word, func(r rune) bool { return r == ',' })...)
	}
	return words
}

func (s *setup) readUnicastPeers(instance *directive, priority int) {
	// With multicast the node's own address alone would make a list of one.
	lists := instance.take("unicast_peer")
	if len(lists) == 0 {
		return
	}
	own := instance.take("unicast_src_ip", "mcast_src_ip")
	for _, d := range own {
		s.addPeer(d.at, d.word(1), priority)
	}
	if len(own) == 0 {
		s.notes.add(Warning, lists[0].at, "this node's own address is not in the file; unless it is among the peers, name the other nodes' files too, or pass --peers")
	}
	for _, list := range lists {
		list.markUsed()
		for _, line := range list.block {
			for _, word := range addressesOn(line) {
				s.addPeer(line.at, word, 0)
			}
		}
	}
}
