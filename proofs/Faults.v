(** The checker of faults. By induction, a rule may assume that all it reads is within its bounds.
    It is cleared by the values that its parts can take, or else by trying it: in every state of the
    components that it reads, or in a set of their states that no step leaves. *)

From AbselVerify Require Export Slicing.

Definition most_values := 250000%N.
Definition most_cases := 60000%N.
Definition count {T} (xs : list T) := fold_left (fun n _ => N.succ n) xs 0%N.

Definition test_of (b : bounds) : value -> bool :=
  let listed := match b with Among us => among us | AnyNumber => is_number | _ => fun _ => true end
  in fun u => match u with Fault => false | _ => listed u end.

Lemma test_sound b u : test_of b u = true -> is_within b u.
Proof. intros Hu. split; [now intros ->|]. destruct b, u; try easy; now apply among_sound. Qed.

Lemma possible_surely {T} (x y : T) : possible (surely x) y <-> y = x.
Proof. cbn. intuition congruence. Qed.

Lemma possible_run_last earlier v a : forall e0 e',
  possible (run (earlier ++ [(v, a)]) e0) e' <->
  exists e u, possible (run earlier e0) e /\ possible (eval e a) u /\ e' = update e v u.
Proof.
  induction earlier as [|[w b] rest IH]; intros e0 e'; cbn [app run].
  - rewrite possible_bind. setoid_rewrite possible_surely.
    split; [intros (u & ? & ?) | intros (e & u & -> & ? & ?)]; eauto.
  - setoid_rewrite possible_bind. setoid_rewrite IH.
    split; [intros (u' & ? & e & u & ? & ?) | intros (e & u & (u' & ? & ?) & ?)]; eauto 7.
Qed.

Section Rules.
(** The rules run from [e0]. [tries s test] tests some memory that agrees with [e0] on [s]. *)
Variables (bounds_of : var -> bounds) (tries : vars -> (memory -> bool) -> bool).

Definition joined (d d' : option (list value)) :=
  match d, d' with Some us, Some vs => Some (us ++ vs) | _, _ => None end.

(** All that an expression may give, if that is not too much. [known] are the variables set. *)
Fixpoint values (known : vars) (a : expr) : option (list value) :=
  match a with
  | Const u => Some [u]
  | Read v => match has known v, bounds_of v with true, Among us => Some us | _, _ => None end
  | Unary f a => option_map (fun us => distinct (map f us)) (values known a)
  | Binary f a b =>
      match values known a, values known b with
      | Some us, Some vs =>
          if (count us * count vs <=? most_values)%N
          then Some (distinct (flat_map (fun u => map (f u) vs) us)) else None
      | _, _ => None
      end
  | Draw f a =>
      option_map (fun us => distinct (flat_map (fun u => map fst (checked (f u))) us))
        (values known a)
  | Pick k choices =>
      match values known k with
      | Some ks => option_map distinct (fold_right (fun u =>
          joined (picked (values known) (Some [Fault]) choices (position choices u))) (Some []) ks)
      | None => None
      end
  end.

Definition always known a (test : value -> bool) :=
  match values known a with Some us => forallb test us | None => false end.

(** The expression is tried as one more rule after the [earlier] ones. *)
Definition tried earlier a (test : value -> bool) :=
  let rules := earlier ++ [(Reward, a)] in
  let outcomes := law_after rules (set_of [Reward]) (fun e => e Reward) in
  tries (needs rules (set_of [Reward])) (fun t => forallb test (map fst (outcomes (surely t)))).

(** [if], not [||], so that the dear part is not computed for nothing. *)
Definition cleared known (latest_first : list rule) a test :=
  if always known a test then true else tried (rev latest_first) a test.

(** A sum may have too many values to list, and only has to be a number. *)
Fixpoint numeric known earlier (a : expr) : bool :=
  if match a with
     | Read v => match bounds_of v with AnyNumber => has known v | _ => false end
     | Binary (Arithmetic _) a b => numeric known earlier a && numeric known earlier b
     | Binary (Quotient _) a b => if always known b holds then numeric known earlier a else false
     | Pick k choices =>
         if always known k (fun u => Nat.ltb (position choices u) (length choices))
         then forallb (numeric known earlier) choices else false
     | _ => false
     end
  then true else cleared known earlier a is_number.

Definition check_rule known earlier a (b : bounds) :=
  match b with
  | Among _ => cleared known earlier a (test_of b)
  | AnyNumber => numeric known earlier a
  | AnyValue => if always known a (test_of b) then true
                else if numeric known earlier a then true else tried (rev earlier) a (test_of b)
  end.

(** The variables of [wanted] have to be set in the end. *)
Fixpoint check_rules (wanted : list var) known earlier (rules : list rule) :=
  match rules with
  | [] => forallb (has known) wanted
  | (v, a) :: rest =>
      if check_rule known earlier a (bounds_of v)
      then check_rules wanted (adding [v] known) ((v, a) :: earlier) rest else false
  end.

Definition knows known (e : env) := forall v, has known v = true -> is_within (bounds_of v) (e v).

Lemma values_sound known e a : knows known e ->
  forall us u, values known a = Some us -> possible (eval e a) u -> In u us.
Proof.
  intros He.
  induction a as [w|v|f a IH|f a b IHa IHb|f a IH|k choices IH Hchoices] using expr_induction;
    cbn [values eval]; intros us u.
  - now intros [= <-].
  - specialize (He v). destruct (has known v), (bounds_of v); try easy.
    intros [= <-] ->%possible_surely. now apply He.
  - destruct (values known a); [|easy]. intros [= <-] (w & <- & Hw)%possible_push.
    apply distinct_whole, in_map. eauto.
  - destruct (values known a), (values known b); try easy. destruct (_ <=? _)%N; [|easy].
    intros [= <-] (w & Hw & (w' & <- & Hw')%possible_push)%possible_bind.
    apply distinct_whole, in_flat_map. eauto 6 using in_map.
  - destruct (values known a); [|easy]. intros [= <-] (w & Hw & Hu)%possible_bind.
    apply distinct_whole, in_flat_map. eauto.
  - destruct (values known k) as [ks|]; [|easy].
    destruct (fold_right _ _ ks) as [all|] eqn:Hall; [|easy].
    intros [= <-] (w & Hw%(IH ks w eq_refl) & Hu)%possible_bind. apply distinct_whole. clear IH.
    revert all Hall. induction ks as [|w' ks IHks]; [easy|]. cbn [fold_right]. intros all.
    destruct (picked (values known) _ _ (position choices w')) as [own|] eqn:Hown; [|easy].
    destruct (fold_right _ _ ks); [|easy]. intros [= <-]. apply in_or_app.
    destruct Hw as [->|]; [left | right; now apply IHks]. clear IHks.
    revert own u Hown Hu.
    apply (picked_relates (fun d d' => forall us u, d = Some us -> possible d' u -> In u us));
      [now intros ? ? [= <-] | easy].
Qed.

Lemma always_sound known e a test u :
  knows known e -> always known a test = true -> possible (eval e a) u -> test u = true.
Proof.
  unfold always. intros He. destruct (values known a) eqn:Ha; [|easy]. rewrite forallb_forall.
  eauto using values_sound.
Qed.

Variable e0 : env.
Hypothesis Htries : forall s test, tries s test = true ->
  exists t, test t = true /\ forall v, has s v = true -> e0 v = get t v.

Lemma tried_sound earlier a test e u : tried earlier a test = true ->
  possible (run earlier e0) e -> possible (eval e a) u -> test u = true.
Proof.
  intros (t & Ht & Hsame)%Htries He Hu. rewrite forallb_forall in Ht. apply Ht.
  assert (Hreads : forall T (f : value -> T), depends (set_of [Reward]) (fun e => f (e Reward))).
  { intros T f e1 e2 H12. now rewrite (H12 Reward). }
  apply (possible_through (run (earlier ++ [(Reward, a)]) e0) _ (fun e => e Reward)
           (update e Reward u)); [apply run_is_law | | apply possible_run_last; eauto].
  intros f. rewrite E_law_after, E_surely by exact (Hreads _ (fun u => u)).
  exact (needs_sound _ _ _ (Hreads _ f) _ _ Hsame).
Qed.

Section OneRule.
Variables (known : vars) (earlier : list rule) (e : env).
Hypotheses (Hknows : knows known e) (He : possible (run (rev earlier) e0) e).

Lemma cleared_sound a test u :
  cleared known earlier a test = true -> possible (eval e a) u -> test u = true.
Proof.
  unfold cleared. destruct (always _ _ _) eqn:Ha; eauto using always_sound, tried_sound.
Qed.

Lemma numeric_sound a :
  forall u, numeric known earlier a = true -> possible (eval e a) u -> is_number u = true.
Proof.
  induction a as [w|v|f a _|f a b IHa IHb|f a _|k choices _ Hchoices] using expr_induction;
    cbn [numeric]; intros u; try apply cleared_sound.
  - specialize (Hknows v) as Hv. destruct (bounds_of v), (has known v); try apply cleared_sound.
    intros _ ->%possible_surely. now apply Hv.
  - destruct f as [f|f|f]; [destruct (_ && _) eqn:Hab | destruct (always _ _ _) eqn:Hb;
      [destruct (numeric _ _ a) eqn:Ha|] |]; try apply cleared_sound;
      intros _ (p & Hp & (q & <- & Hq)%possible_push)%possible_bind.
    + apply andb_prop in Hab as [Ha Hb]. apply (IHa _ Ha) in Hp. apply (IHb _ Hb) in Hq.
      now destruct p, q.
    + apply (IHa _ eq_refl) in Hp. apply (always_sound _ _ _ _ _ Hknows Hb) in Hq.
      destruct p, q as [q'| | | |]; try easy. unfold holds in Hq. cbn in *.
      now destruct (is_zero q').
  - destruct (always _ _ _) eqn:Hk; [destruct (forallb _ _) eqn:Hall|]; try apply cleared_sound.
    intros _ (w & Hw%(always_sound _ _ _ _ _ Hknows Hk)%Nat.ltb_lt & Hu)%possible_bind.
    clear Hk. revert Hw Hu. generalize (position choices w).
    induction Hchoices as [|a rest Ha _ IH]; [easy|]. apply andb_prop in Hall as [Hown Hrest].
    intros [|n] Hn; [now apply Ha | apply (IH Hrest), Nat.succ_lt_mono, Hn].
Qed.

Lemma check_rule_sound a b : check_rule known earlier a b = true -> gives e a b.
Proof.
  intros Hcheck u Hu. apply test_sound. unfold check_rule in Hcheck.
  assert (Hnumber := fun H => numeric_sound a u H Hu). destruct b.
  - eauto using cleared_sound.
  - now destruct u; auto.
  - destruct (always _ _ _) eqn:Ha; [eauto using always_sound|].
    destruct (numeric _ _ _); [now destruct u; auto | eauto using tried_sound].
Qed.
End OneRule.

Lemma check_rules_sound wanted rules : forall known earlier,
  check_rules wanted known earlier rules = true ->
  (forall e, possible (run (rev earlier) e0) e -> knows known e) ->
  (forall front v a later e, rules = front ++ (v, a) :: later ->
     possible (run (rev earlier ++ front) e0) e -> gives e a (bounds_of v)) /\
  forall e v, possible (run (rev earlier ++ rules) e0) e -> In v wanted ->
    is_within (bounds_of v) (e v).
Proof.
  induction rules as [|[v a] rest IH]; cbn [check_rules]; intros known earlier Hcheck Hknows.
  { split; [now intros []|]. rewrite app_nil_r. rewrite forallb_forall in Hcheck.
    intros e v He Hv. apply Hknows; auto. }
  destruct (check_rule _ _ _ _) eqn:Hrule; [|easy].
  assert (Hgives := fun e He => check_rule_sound _ _ e (Hknows e He) He _ _ Hrule).
  destruct (IH _ _ Hcheck) as [Hlater Hend]; cbn [rev] in *.
  { intros e' (e & u & He & Hu & ->)%possible_run_last w Hw%has_adding. unfold update.
    destruct (code_spec w v) as [->|]; [now apply (Hgives e)|].
    apply Hknows; [easy|]. cbn in Hw. intuition congruence. }
  rewrite <- app_assoc in Hend. split; [|exact Hend].
  intros [|r front] w b later e [= ]; subst; [rewrite app_nil_r; apply Hgives|].
  specialize (Hlater front w b later e eq_refl). now rewrite <- app_assoc in Hlater.
Qed.
End Rules.

Section Model.
Variables (m : factored) (ranges : list (component * list value)).

(** Hints, which are checked: bounds on the locals, and for some sets of components their states. *)
Variables (locals : list (positive * bounds)) (reached : list (list component * list (list value))).

Definition hinted v :=
  match v with
  | Local k => lookup AnyValue locals k
  | Action => Among (actions m)
  | _ => declared ranges v
  end.

Definition listed := map fst ranges.
Definition in_range (x : state) := forall c, In c listed -> is_within (hinted (Now c)) (x c).

Definition all_states (cs : list component) : list (list value) :=
  fold_right (fun c rest => flat_map (fun u => map (cons u) rest) (lookup [] ranges c)) [[]] cs.

Definition offered cs xs :=
  if covers cs (components_read [available m]) then available_actions m (restored cs xs)
  else actions m.

Definition entered cs (e : env) :=
  if holds (e Ended) then None else Some (sliced_state cs (state_at Next e)).

Definition no_step_leaves (cs : list component) (states : list (list value)) :=
  let inside := among states in
  let wanted := set_of (Ended :: map Next cs) in
  let after := law_after (step_rules m) wanted (entered cs) in
  feeds m cs wanted && forallb inside (map fst (start (sliced m cs)))
  && forallb (fun xs => forallb (fun a =>
       forallb (fun o => match o with Some xs' => inside xs' | None => true end)
         (map fst (after (surely (loaded cs xs a))))) (offered cs xs)) states.

Section Trying.
Variable acts : list component -> list value -> list value.

Definition try_in (s : vars) (test : memory -> bool) cs states :=
  if within s (set_of (Action :: map Now cs))
  then forallb (fun xs => forallb (fun a => test (loaded cs xs a)) (acts cs xs)) states else false.

Definition try_all s test (wanted : component -> bool) :=
  let cs := filter wanted listed in
  let cases := fold_right (fun c => N.mul (count (lookup [] ranges c))) (count (actions m)) cs in
  if (cases <=? most_cases)%N then try_in s test cs (all_states cs) else false.

Definition trying s test :=
  if try_all s test (fun c => has s (Now c)) then true
  else if try_all s test (fun c => has s (Now c) || member c (components_read [available m]))
  then true else existsb (fun one => try_in s test (fst one) (snd one)) reached.
End Trying.

Definition check_faultless (shown : list expr) :=
  let state := set_of (map Now listed) in
  let acting := adding [Action] state in
  forallb (fun one => no_step_leaves (fst one) (snd one)) reached && negb (member Fault (actions m))
  && check_rules hinted (fun _ test => test Leaf) (map Now listed) Leaf [] (start_rules m)
  && check_rules hinted (trying offered) (map Next listed) acting [] (step_rules m)
  && check_rule hinted (trying (fun _ _ => actions m)) acting [] (available m) AnyNumber
  && forallb (fun a => check_rule hinted (trying (fun _ _ => [Fault])) state [] a AnyValue) shown.

Lemma offered_whole cs x a : In a (offers (meaning m) x) -> In a (offered cs (sliced_state cs x)).
Proof.
  unfold offered. destruct (covers _ _) eqn:Hcs; [|now intros [? _]%filter_In].
  rewrite (offers_alike m x (restored cs (sliced_state cs x))); [easy|].
  intros c Hc. symmetry. now apply restored_alike, (covers_sound _ _ Hcs).
Qed.

Lemma reachable_induction (P : state -> Prop) :
  (forall e, possible (run (start_rules m) blank) e -> P (state_at Now e)) ->
  (forall x a e, reachable (meaning m) x -> P x -> In a (offers (meaning m) x) ->
     possible (run (step_rules m) (inputs x a)) e -> holds (e Ended) = false ->
     P (state_at Next e)) ->
  forall x, reachable (meaning m) x -> P x.
Proof.
  intros Hstart Hstep. induction 1 as [x (e & <- & He)%possible_push|x a r x' Hx IH Hx']; [auto|].
  unfold move in Hx'. destruct (on_offer _ x a) eqn:Ha; [apply member_In in Ha|easy].
  apply possible_going_on, possible_push in Hx' as (e & [= _ Hend] & He).
  destruct (holds (e Ended)) eqn:Hgoes; [easy|]. injection Hend as <-. eauto.
Qed.

Lemma no_step_leaves_sound cs states : no_step_leaves cs states = true ->
  forall x, reachable (meaning m) x -> In (sliced_state cs x) states.
Proof.
  unfold no_step_leaves. cbv zeta. rewrite !andb_true_iff, !forallb_forall.
  intros [[Hfeeds Hfirst] Hsteps]. apply reachable_induction.
  - intros e He. apply among_sound, Hfirst.
    apply (possible_through (run (start_rules m) blank) _
             (fun e => sliced_state cs (state_at Now e))); [apply run_is_law | | easy].
    intros f. cbn [start sliced]. rewrite E_law_after, E_surely; [easy|].
    now intros e1 e2 ?%starts_read%sliced_alike.
  - intros x a e _ Hx%Hsteps Ha%(offered_whole cs) He Hgoes.
    rewrite forallb_forall in Hx. apply Hx in Ha. rewrite forallb_forall in Ha.
    assert (Hreads : depends (set_of (Ended :: map Next cs)) (entered cs)).
    { intros e1 e2 Hsame. unfold entered. rewrite (Hsame Ended) by (apply has_set_of; now left).
      rewrite (sliced_alike cs _ (state_at Next e2)); [easy|].
      intros c Hc. apply Hsame, has_set_of. right. now apply in_map. }
    specialize (Ha (entered cs e)). lapply Ha; [unfold entered; rewrite Hgoes; apply among_sound|].
    apply (possible_through (run (step_rules m) (inputs x a)));
      [apply run_is_law | | easy].
    intros f. rewrite E_law_after, E_surely by easy. apply (feeds_sound _ _ _ _ _ _ Hfeeds).
    intros e1 e2 Hsame. now rewrite (Hreads e1 e2).
Qed.

Lemma trying_sound acts x a :
  (forall one, In one reached -> In (sliced_state (fst one) x) (snd one)) -> in_range x ->
  (forall cs, In a (acts cs (sliced_state cs x))) -> forall s test, trying acts s test = true ->
  exists t, test t = true /\ forall v, has s v = true -> inputs x a v = get t v.
Proof.
  intros Hreached Hx Ha s test Htrying.
  enough (exists cs states, In (sliced_state cs x) states /\ try_in acts s test cs states = true)
    as (cs & states & Hin & Hall).
  { unfold try_in in Hall. destruct (within _ _) eqn:Hs; [|easy].
    rewrite forallb_forall in Hall. apply Hall in Hin. rewrite forallb_forall in Hin.
    eexists. split; [apply Hin, Ha|]. intros v Hv. symmetry.
    now apply get_loaded, has_set_of, (within_sound _ _ _ Hs). }
  assert (Hall : forall wanted, try_all acts s test wanted = true ->
    exists cs states, In (sliced_state cs x) states /\ try_in acts s test cs states = true).
  { unfold try_all. intros wanted. destruct (_ <=? _)%N; [|easy]. intros Htry.
    do 2 eexists. split; [|exact Htry]. generalize (incl_filter wanted listed). clear Htry.
    induction (filter wanted listed) as [|c cs IH]; [now left|]. intros [Hc Hcs]%incl_cons_inv.
    apply in_flat_map. exists (x c). split; [now apply Hx | now apply (in_map (cons _)), IH]. }
  unfold trying in Htrying.
  do 2 (destruct (try_all _ _ _ _) eqn:Htry in Htrying; [eauto|clear Htry]).
  apply existsb_exists in Htrying as (one & ?%Hreached & ?). eauto.
Qed.

Theorem check_faultless_sound shown : check_faultless shown = true -> faultless m ranges shown.
Proof.
  unfold check_faultless. cbv zeta. rewrite !andb_true_iff, !forallb_forall.
  intros [[[[[Hreached Hactions] Hstart] Hstep] Hoffer] Hshown].
  assert (Htries := fun acts x a Hx => trying_sound acts x a
    (fun one Hone => no_step_leaves_sound _ _ (Hreached one Hone) x Hx)).
  assert (Hstate : forall x a, in_range x -> knows hinted (set_of (map Now listed)) (inputs x a)).
  { intros x a Hx v (c & <- & Hc)%has_set_of%in_map_iff. now apply Hx. }
  assert (Hacting : forall x a, in_range x -> In a (actions m) ->
    knows hinted (adding [Action] (set_of (map Now listed))) (inputs x a)).
  { intros x a Hx Ha v [[<-|[]]|Hv]%has_adding; [|now apply Hstate]. split; [|easy].
    cbn [inputs]. intros ->. apply member_In in Ha. now rewrite Ha in Hactions. }
  assert (Hweaker : forall e a v, gives e a (hinted v) -> gives e a (declared ranges v)).
  { intros e a v Hv u Hu%Hv. destruct v; try easy; now split; [apply Hu|]. }
  apply (check_rules_sound _ _ blank) in Hstart as [Hstart Hstarted]; [|now exists Leaf | easy].
  assert (Hsteps : forall x a, reachable (meaning m) x -> in_range x ->
    In a (offers (meaning m) x) -> run_within hinted (step_rules m) (inputs x a) /\
    forall e v, possible (run (step_rules m) (inputs x a)) e -> In v (map Next listed) ->
      is_within (hinted v) (e v)).
  { intros x a Hx Hrange Ha.
    apply (check_rules_sound _ _ _ (Htries _ x a Hx Hrange (fun cs => offered_whole cs x a Ha))
             _ _ _ _ Hstep).
    intros e ->%possible_surely. apply Hacting; [easy|]. now apply filter_In in Ha. }
  assert (Hrange : forall x, reachable (meaning m) x -> in_range x).
  { apply reachable_induction.
    - intros e He c Hc. now apply (Hstarted e (Now c)), in_map.
    - intros x a e Hx Hrange Ha He _ c Hc.
      now apply (proj2 (Hsteps x a Hx Hrange Ha) e (Next c)), in_map. }
  split; [intros earlier v a later e Hrules He; eapply Hweaker, Hstart; eauto|].
  intros x Hx. specialize (Hrange x Hx). split; [|split].
  - intros a Ha. refine (check_rule_sound _ _ (inputs x a) _ _ [] _ _ _ _ _ Hoffer);
      [now apply Htries | now apply Hacting | now left].
  - intros a Ha earlier v b later e Hrules He. eapply Hweaker, (Hsteps x a); eauto.
  - intros a Ha. refine (check_rule_sound _ _ (inputs x Fault) _ _ [] _ _ _ _ _ (Hshown a Ha));
      [apply Htries; cbn; auto | now apply Hstate | now left].
Qed.
End Model.
